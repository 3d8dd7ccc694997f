/* The allocator that the program gives Jansson, which never returns NULL. */
#ifndef CLI_JSON_MEMORY_H
#define CLI_JSON_MEMORY_H

/* Call before any use of Jansson. */
void json_memory_install(void);
/* In place of free(), for the text that json_dumps returns. */
void json_memory_free(void *block);

#endif
