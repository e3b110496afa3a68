# Writes the bytes of INPUT to OUTPUT, as the definition of kKernelImage.
file(READ ${INPUT} hex HEX)
string(REGEX REPLACE "(..)" "\\\\x\\1" text "${hex}")
file(WRITE ${OUTPUT} "namespace regloo::cuda {\n"
                     "alignas(16) extern const char kKernelImage[] = \"${text}\";\n"
                     "}\n")
