# What `ingot` and `ingotc` share. The libraries do not depend on this.
file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(ingot_common STATIC ${sources})
target_include_directories(ingot_common PUBLIC ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/runtime/include)
target_link_libraries(ingot_common PRIVATE Threads::Threads)
set_source_files_properties(text.c PROPERTIES COMPILE_OPTIONS "${fuzzer_coverage}")
