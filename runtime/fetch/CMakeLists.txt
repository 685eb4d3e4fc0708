# Downloads, for the programs. libingot does not depend on this.
file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(ingot_fetch STATIC ${sources} ../embedded/core/base.c)
target_link_libraries(ingot_fetch PUBLIC ingot_common PkgConfig::JANSSON
                                  PRIVATE PkgConfig::CURL PkgConfig::NETTLE Threads::Threads)
target_compile_options(ingot_fetch PRIVATE ${fuzzer_coverage})
