# cmake -DROOT=DIR -DSOURCES=LIST_FILE -DOUTPUT=FILE -P BuildId.cmake writes the C file that defines
# COMPILER_BUILD. The hash covers the sources' contents and their names under ROOT, and nothing of the host.
file(READ ${SOURCES} names)
set(hashes)
foreach(name IN LISTS names)
  file(SHA256 ${ROOT}/${name} hash)
  string(APPEND hashes "${hash} ${name}\n")
endforeach()
string(SHA256 hash "${hashes}")
string(SUBSTRING ${hash} 0 16 hash)
file(WRITE ${OUTPUT} "const char COMPILER_BUILD[] = \"${hash}\";\n")
