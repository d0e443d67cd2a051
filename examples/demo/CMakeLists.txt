pkg_check_modules(PCAP REQUIRED IMPORTED_TARGET libpcap)

add_executable(perfmon-demo main.c traffic.c filter.c flows.c)
target_link_libraries(perfmon-demo PRIVATE PkgConfig::DPDK PkgConfig::PCAP)
target_compile_definitions(perfmon-demo PRIVATE ALLOW_EXPERIMENTAL_API)
install(TARGETS perfmon-demo)
