pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

function(dpdk_program name)
	add_executable(${name} ${ARGN})
	target_link_libraries(${name} PRIVATE PkgConfig::DPDK Threads::Threads)
	target_compile_definitions(${name} PRIVATE ALLOW_EXPERIMENTAL_API)
	# rte_graph_walk() reads the pointer that we swap with a plain load, which TSan would report.
	target_compile_options(${name} PRIVATE -fno-sanitize=thread)
endfunction()

# The first knows nothing of perfmon. The second has regions.
dpdk_program(perfmon-lab rigs/lab.c rigs/lab_nodes.c)
dpdk_program(perfmon-lab-regions rigs/lab.c rigs/lab_nodes.c)
target_link_libraries(perfmon-lab-regions PRIVATE perfmon)
target_compile_definitions(perfmon-lab-regions PRIVATE LAB_REGIONS)

dpdk_program(poll-loop rigs/poll_loop.c)
dpdk_program(poll-loop-regions rigs/poll_loop.c)
target_link_libraries(poll-loop-regions PRIVATE perfmon)
target_compile_definitions(poll-loop-regions PRIVATE LOOP_REGIONS)

dpdk_program(offered rigs/offered.c)
set_target_properties(offered PROPERTIES ENABLE_EXPORTS ON)
dpdk_program(awkward rigs/awkward.c)
add_executable(without-perf rigs/without_perf.c)
add_library(other-dpdk MODULE rigs/other_dpdk.c)
add_library(throttle MODULE bench/throttle.c)
target_link_libraries(throttle PRIVATE PkgConfig::DPDK)
add_library(failing-memory MODULE rigs/failing_memory.c)

if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
	add_library(pmu-model SHARED rigs/model.c rigs/model_core.c rigs/model_cpu.c rigs/model_kernel.c
		rigs/model_workloads.c)
	target_include_directories(pmu-model PRIVATE ${PROJECT_SOURCE_DIR}/plugin/include)
	# It stands in for the kernel, and runs before a sanitizer is ready.
	target_compile_options(pmu-model PRIVATE -fno-sanitize=all)
	target_link_options(pmu-model PRIVATE -fno-sanitize=all)
endif()

file(GLOB units CONFIGURE_DEPENDS unit/test_*.c)
if(NOT TARGET pmu-model)
	list(FILTER units EXCLUDE REGEX _on_model)
endif()
foreach(source ${units})
	get_filename_component(name ${source} NAME_WE)
	add_executable(${name} ${source})
	target_link_libraries(${name} PRIVATE perfmon_core perfmon_cli perfmon_wire PkgConfig::CMOCKA m)
	target_compile_definitions(${name} PRIVATE DATA="${CMAKE_CURRENT_SOURCE_DIR}/data")
	if(name MATCHES _on_model)
		target_link_libraries(${name} PRIVATE -Wl,--no-as-needed pmu-model)
	endif()
	add_test(NAME ${name} COMMAND ${name})
endforeach()
# These come from unit/fake_worker.h.
foreach(input now fenced_now ask_kernel ticks_per_second watchdog_period watchdog_observation
	thread_name cpu_time_read)
	target_link_options(test_tracker PRIVATE -Wl,--wrap=perfmon_${input})
endforeach()

find_library(PAPI_LIBRARY papi)
if(PAPI_LIBRARY)
	dpdk_program(counted-loop rigs/counted_loop.c)
	target_link_libraries(counted-loop PRIVATE perfmon ${PAPI_LIBRARY})
	dpdk_program(perfmon-bench bench/bench.c)
	target_link_libraries(perfmon-bench PRIVATE perfmon-dpdk perfmon perfmon_cli perfmon_wire m
		${PAPI_LIBRARY})
	set_target_properties(perfmon-bench PROPERTIES ENABLE_EXPORTS ON)
	add_library(peers MODULE bench/peers.c)
	target_link_libraries(peers PRIVATE PkgConfig::DPDK ${PAPI_LIBRARY} Threads::Threads)
	target_compile_definitions(peers PRIVATE ALLOW_EXPERIMENTAL_API)
endif()
