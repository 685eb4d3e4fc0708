# All but main(), which a fuzzer replaces.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
list(FILTER sources EXCLUDE REGEX "/main.c$")
add_library(ingot_commands STATIC ${sources} ../embedded/core/base.c)
target_include_directories(ingot_commands PUBLIC ${PROJECT_SOURCE_DIR})
target_compile_definitions(ingot_commands PUBLIC _FILE_OFFSET_BITS=64)
target_compile_options(ingot_commands PRIVATE ${fuzzer_coverage})
target_link_libraries(ingot_commands PUBLIC $<IF:$<BOOL:${SKBUILD}>,ingot_chat_static,ingot_chat> ingot_fetch
                                            PkgConfig::EDIT PkgConfig::JANSSON PkgConfig::MICROHTTPD Threads::Threads m)

add_executable(ingot_cli main.c)
set_target_properties(ingot_cli PROPERTIES OUTPUT_NAME ingot BUILD_RPATH_USE_ORIGIN ON)
target_link_libraries(ingot_cli PRIVATE ingot_commands)
