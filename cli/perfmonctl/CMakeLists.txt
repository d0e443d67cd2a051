pkg_check_modules(CTL REQUIRED IMPORTED_TARGET jansson libedit libevent libdw libelf ncursesw)

file(GLOB sources CONFIGURE_DEPENDS *.c */*.c)
list(FILTER sources EXCLUDE REGEX "/main.c$")
perfmon_embed(page_files.c page_files ${CMAKE_CURRENT_SOURCE_DIR}/report/page.css
	${CMAKE_CURRENT_SOURCE_DIR}/report/flames.js)
add_library(perfmon_ctl OBJECT ${sources} page_files.c ${PROJECT_SOURCE_DIR}/hosts/dpdk/abi/layouts.c)
target_link_libraries(perfmon_ctl PUBLIC perfmon-client PkgConfig::CTL m -l:libstdc++.so.6)
target_compile_definitions(perfmon_ctl PRIVATE PERFMON_BIN_TO_LIB="${PERFMON_BIN_TO_LIB}")

add_executable(perfmonctl main.c)
target_link_libraries(perfmonctl PRIVATE perfmon_ctl perfmon_wire)
install(TARGETS perfmonctl)
