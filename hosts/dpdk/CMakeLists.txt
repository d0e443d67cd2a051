file(GLOB sources CONFIGURE_DEPENDS *.c */*.c)
add_library(perfmon_dpdk OBJECT ${sources} graph/thunks.S)
target_link_libraries(perfmon_dpdk PUBLIC perfmon_wire)
target_include_directories(perfmon_dpdk PUBLIC include)
# DPDK's headers only: see abi/abi.h.
target_include_directories(perfmon_dpdk SYSTEM PRIVATE ${DPDK_INCLUDE_DIRS})
target_compile_options(perfmon_dpdk PRIVATE "$<$<COMPILE_LANGUAGE:C>:${DPDK_CFLAGS_OTHER}>")
target_compile_definitions(perfmon_dpdk PRIVATE ALLOW_EXPERIMENTAL_API)

set(parts perfmon_dpdk perfmon_cli perfmon_server perfmon_wire)
perfmon_library(perfmon-dpdk "Per-node counters for rte_graph dataplanes" perfmon)
target_link_libraries(perfmon-dpdk PUBLIC perfmon PRIVATE ${parts} m)
target_include_directories(perfmon-dpdk INTERFACE $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)

add_library(perfmon-dpdk-static STATIC)
target_link_libraries(perfmon-dpdk-static PRIVATE ${parts} perfmon_core)
set_target_properties(perfmon-dpdk-static PROPERTIES OUTPUT_NAME perfmon-dpdk)

install(TARGETS perfmon-dpdk-static)
install(DIRECTORY include/perfmon TYPE INCLUDE)
