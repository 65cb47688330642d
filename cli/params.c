#include "params.h"

#include <string.h>

ferry_status cli_parse_param(const char *text, void *field, ferry_error *error)
{
    cli_params *params = field;
    const size_t length = strcspn(text, "=");
    if (!length || !text[length])
        return CLI_REFUSE(error, "expected a name and a number, as in k=2.5");
    char name[sizeof params->names[0]] = { 0 };
    if (length >= sizeof name)
        return CLI_REFUSE(error, "the name is too long");
    memcpy(name, text, length);

    size_t index = 0; /* as with any option, the last value counts */
    while (index < params->count && strcmp(params->names[index], name) != 0)
        index++;
    if (index == FERRY_MAX_PARAMS)
        return CLI_REFUSE(error, "a job takes at most %d parameters", FERRY_MAX_PARAMS);
    params->count += index == params->count;
    params->values[index].name = memcpy(params->names[index], name, sizeof name);
    return ferry_number_parse(text + length + 1, &params->values[index].value, error);
}
