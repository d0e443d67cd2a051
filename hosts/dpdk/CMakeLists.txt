file(GLOB sources CONFIGURE_DEPENDS *.c */*.c)
add_library(perfmon_dpdk OBJECT ${sources} hook/thunks.S)
target_link_libraries(perfmon_dpdk PUBLIC perfmon_wire)
target_include_directories(perfmon_dpdk PUBLIC include)

set(parts perfmon_dpdk perfmon_cli perfmon_server perfmon_wire)
perfmon_library(perfmon-dpdk "Per-node counters for DPDK dataplanes" perfmon)
target_link_libraries(perfmon-dpdk PUBLIC perfmon PRIVATE ${parts} m)
target_include_directories(perfmon-dpdk INTERFACE $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)

add_library(perfmon-dpdk-static STATIC)
target_link_libraries(perfmon-dpdk-static PRIVATE ${parts} perfmon_core)
set_target_properties(perfmon-dpdk-static PROPERTIES OUTPUT_NAME perfmon-dpdk)

install(TARGETS perfmon-dpdk-static)
install(DIRECTORY include/perfmon TYPE INCLUDE)
