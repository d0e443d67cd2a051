pkg_check_modules(CTL REQUIRED IMPORTED_TARGET jansson libedit libevent libdw libelf ncursesw)

file(GLOB sources CONFIGURE_DEPENDS *.c */*.c)
list(FILTER sources EXCLUDE REGEX "/main.c$")
add_library(perfmon_ctl OBJECT ${sources} ${PROJECT_SOURCE_DIR}/hosts/dpdk/abi/layouts.c)
target_link_libraries(perfmon_ctl PUBLIC perfmon-client PkgConfig::CTL m -l:libstdc++.so.6)
target_compile_definitions(perfmon_ctl PRIVATE PERFMON_BIN_TO_LIB="${PERFMON_BIN_TO_LIB}")

add_executable(perfmonctl main.c)
target_link_libraries(perfmonctl PRIVATE perfmon_ctl perfmon_wire)
install(TARGETS perfmonctl)
