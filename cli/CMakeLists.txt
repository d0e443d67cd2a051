add_library(perfmon_cli OBJECT words.c line.c help.c cli_socket.c)
target_link_libraries(perfmon_cli PUBLIC perfmon_wire)

if(PERFMON_CTL)
	add_subdirectory(perfmonctl)
endif()
