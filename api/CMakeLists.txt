set(definitions ${CMAKE_CURRENT_SOURCE_DIR}/core.api ${CMAKE_CURRENT_SOURCE_DIR}/perfmon.api)
set(out ${CMAKE_CURRENT_BINARY_DIR})
add_custom_command(
	OUTPUT messages.c include/perfmon/messages.h core.api.json perfmon.api.json
	COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/generate.py ${out} ${definitions}
	DEPENDS generate.py ${definitions} VERBATIM)

add_library(perfmon_wire OBJECT wire.c run_dir.c messages.c)
target_include_directories(perfmon_wire PUBLIC include ${out}/include ../plugin/include)

add_library(perfmon_server OBJECT listeners.c peer.c server.c session.c translate.c)
target_link_libraries(perfmon_server PUBLIC perfmon_wire)

perfmon_library(perfmon-client "A client of perfmon's binary API" perfmon client.c)
target_link_libraries(perfmon-client PUBLIC perfmon PRIVATE perfmon_wire)
target_include_directories(perfmon-client INTERFACE
	$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> $<BUILD_INTERFACE:${out}/include>)

install(DIRECTORY include/perfmon ${out}/include/perfmon TYPE INCLUDE)
install(FILES perfmon.api ${out}/core.api.json ${out}/perfmon.api.json
	DESTINATION ${CMAKE_INSTALL_DATADIR}/perfmon)
