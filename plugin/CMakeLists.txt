find_library(PFM_LIBRARY pfm REQUIRED)
find_path(VALGRIND_INCLUDE_DIR valgrind/callgrind.h REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS */*.c)
file(GLOB bundles CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/bundles/*.ini)
perfmon_embed(bundles.c perfmon_builtin_bundles ${bundles})

add_library(perfmon_core OBJECT ${sources} bundles.c)
# Its loops over two or three counters must be unrolled.
set_source_files_properties(datapath/counters.c PROPERTIES COMPILE_OPTIONS -O3)
target_include_directories(perfmon_core PUBLIC include PRIVATE ${VALGRIND_INCLUDE_DIR})
target_link_libraries(perfmon_core PUBLIC ${PFM_LIBRARY} Threads::Threads m)

perfmon_library(perfmon "Event sets and regions on hardware performance counters" "")
target_link_libraries(perfmon PRIVATE perfmon_core)
target_include_directories(perfmon PUBLIC
	$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_options(perfmon PRIVATE -Wl,-Bsymbolic-functions)

install(DIRECTORY include/perfmon TYPE INCLUDE)
install(FILES ${bundles} DESTINATION ${CMAKE_INSTALL_DATADIR}/perfmon/bundles)
