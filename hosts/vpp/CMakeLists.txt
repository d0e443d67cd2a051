find_package(VPP QUIET)
if(NOT VPP_FOUND)
	message(STATUS "VPP's development files were not found, so perfmon_plugin.so is not built")
	return()
endif()

add_library(perfmon_plugin MODULE plugin.c call.c dispatch.c commands.c messages.c segment.c)
target_link_libraries(perfmon_plugin PRIVATE perfmon perfmon_cli perfmon_server perfmon_wire m)
target_include_directories(perfmon_plugin SYSTEM PRIVATE ${VPP_INCLUDE_DIR})
target_link_options(perfmon_plugin PRIVATE -Wl,-Bsymbolic)
# A folder of its own, because VPP's has a plugin of the same name.
set_target_properties(perfmon_plugin PROPERTIES PREFIX "" INSTALL_RPATH "$ORIGIN/..")
install(TARGETS perfmon_plugin DESTINATION ${CMAKE_INSTALL_LIBDIR}/perfmon)
