# A versioned shared library that exports what its folder's exports.map lists, with its pkg-config file.
# It is never unloaded: threads and function pointers of the host outlive any dlclose().
function(perfmon_library name description requires)
	add_library(${name} SHARED ${ARGN})
	add_library(perfmon::${name} ALIAS ${name})
	set_target_properties(${name} PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
	set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
	set_target_properties(${name} PROPERTIES LINK_DEPENDS ${exports})
	target_link_options(${name} PRIVATE -Wl,--version-script=${exports} -Wl,-z,nodelete,-z,now)
	install(TARGETS ${name} EXPORT perfmon)
	file(RELATIVE_PATH to_prefix ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_PREFIX})
	string(REGEX REPLACE "/$" "" to_prefix ${to_prefix})
	configure_file(${PROJECT_SOURCE_DIR}/cmake/library.pc.in ${name}.pc @ONLY)
	install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endfunction()

# Writes C source with an array of { name, text } for the files.
function(perfmon_embed output array)
	add_custom_command(OUTPUT ${output}
		COMMAND Python3::Interpreter ${PROJECT_SOURCE_DIR}/cmake/embed.py ${output} ${array} ${ARGN}
		DEPENDS ${PROJECT_SOURCE_DIR}/cmake/embed.py ${ARGN} VERBATIM)
endfunction()
