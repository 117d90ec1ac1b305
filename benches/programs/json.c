/* Branches and bytes: writes a random JSON document, then parses it into a tree many times. Prints a hash of the tree. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { TEXT_SIZE = 1 << 20, MOST_VALUES = 1 << 18, ROUNDS = 80 };
enum kind { NOTHING, BOOLEAN, NUMBER, STRING, ARRAY, OBJECT };

struct string { const char *bytes; size_t length; };
struct value {
	enum kind kind;
	struct string key;
	struct value *next;
	union { long number; struct string string; struct value *first; } as;
};
struct parser { const char *at; char *strings; struct value *free; };

static char text[TEXT_SIZE], strings[TEXT_SIZE], *end = text;
static struct value values[MOST_VALUES];

static unsigned below(unsigned limit)
{
	static unsigned long state = 3;
	state ^= state << 13;
	state ^= state >> 7;
	state ^= state << 17;
	return state % limit;
}

static void write_value(int depth)
{
	static const char *const words[] = {"id", "name", "line\\nbreak", "a rather longer piece of text", "\\\"quoted\\\""};
	static const char *const literals[] = {"true", "false", "null"};
	int kind = below(depth == 0 ? 3 : 5);
	switch (kind) {
	case 0: end += sprintf(end, "%s", literals[below(3)]); return;
	case 1: end += sprintf(end, "%d", (int)below(2000000) - 1000000); return;
	case 2: end += sprintf(end, "\"%s\"", words[below(5)]); return;
	}
	*end++ = kind == 3 ? '[' : '{';
	for (int left = below(7); left > 0; left--) {
		if (kind == 4)
			end += sprintf(end, "\n  \"%s\": ", words[below(2)]);
		write_value(depth - 1);
		if (left > 1)
			*end++ = ',';
	}
	*end++ = kind == 3 ? ']' : '}';
}

static int peek(struct parser *parser)
{
	while (*parser->at == ' ' || *parser->at == '\n' || *parser->at == '\t')
		parser->at++;
	return *parser->at;
}

static int accept(struct parser *parser, int wanted)
{
	if (peek(parser) != wanted)
		return 0;
	parser->at++;
	return 1;
}

static void expect(struct parser *parser, int wanted)
{
	if (!accept(parser, wanted))
		abort();
}

static void expect_word(struct parser *parser, const char *word, size_t length)
{
	if (memcmp(parser->at, word, length) != 0)
		abort();
	parser->at += length;
}

static struct string parse_string(struct parser *parser)
{
	char *start = parser->strings;
	expect(parser, '"');
	for (char byte; (byte = *parser->at++) != '"'; *parser->strings++ = byte) {
		if (byte != '\\')
			continue;
		switch (byte = *parser->at++) {
		case 'b': byte = '\b'; break;
		case 'f': byte = '\f'; break;
		case 'n': byte = '\n'; break;
		case 'r': byte = '\r'; break;
		case 't': byte = '\t'; break;
		}
	}
	return (struct string){start, parser->strings - start};
}

static long parse_number(struct parser *parser)
{
	int is_negative = accept(parser, '-');
	long number = 0;
	while (*parser->at >= '0' && *parser->at <= '9')
		number = number * 10 + (*parser->at++ - '0');
	return is_negative ? -number : number;
}

static struct value *parse_value(struct parser *parser);

static void parse_members(struct parser *parser, struct value *parent, int closer)
{
	parser->at++;
	for (struct value **link = &parent->as.first; !accept(parser, closer); link = &(*link)->next) {
		struct string key = {0};
		if (parent->as.first)
			expect(parser, ',');
		if (parent->kind == OBJECT) {
			key = parse_string(parser);
			expect(parser, ':');
		}
		*link = parse_value(parser);
		(*link)->key = key;
	}
}

static struct value *parse_value(struct parser *parser)
{
	struct value *value = parser->free++;
	memset(value, 0, sizeof *value);
	switch (peek(parser)) {
	case 'n': expect_word(parser, "null", 4); break;
	case 'f': value->kind = BOOLEAN; expect_word(parser, "false", 5); break;
	case 't': value->kind = BOOLEAN; value->as.number = 1; expect_word(parser, "true", 4); break;
	case '"': value->kind = STRING; value->as.string = parse_string(parser); break;
	case '[': value->kind = ARRAY; parse_members(parser, value, ']'); break;
	case '{': value->kind = OBJECT; parse_members(parser, value, '}'); break;
	default: value->kind = NUMBER; value->as.number = parse_number(parser);
	}
	return value;
}

static unsigned long hash_string(unsigned long hash, struct string string)
{
	for (size_t i = 0; i < string.length; i++)
		hash = (hash << 5 | hash >> 59) ^ (unsigned char)string.bytes[i];
	return hash;
}

static unsigned long hash_values(unsigned long hash, const struct value *value)
{
	for (; value; value = value->next) {
		hash = hash_string(hash * 33 + value->kind, value->key);
		switch (value->kind) {
		case NOTHING: break;
		case BOOLEAN: case NUMBER: hash += value->as.number; break;
		case STRING: hash = hash_string(hash, value->as.string); break;
		case ARRAY: case OBJECT: hash = hash_values(hash, value->as.first); break;
		}
	}
	return hash;
}

int main(void)
{
	*end++ = '[';
	while (end < text + TEXT_SIZE / 2) {
		write_value(5);
		*end++ = ',';
	}
	end[-1] = ']';
	unsigned long hash = 0;
	for (int round = 0; round < ROUNDS; round++) {
		struct parser parser = {text, strings, values};
		hash = hash_values(hash, parse_value(&parser));
	}
	printf("%lx\n", hash);
	return 0;
}
