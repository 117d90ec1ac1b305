/* Data structures: solves sliding-tile puzzles by A*, with a binary heap and a hash table. Prints the moves needed. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SIDE = 4, CELLS = SIDE * SIDE, PUZZLES = 100, SHUFFLES = 36, TABLE_BITS = 15, MOST_SEEN = 20000 };

/* Four bits a cell. Tile n belongs in cell n, and tile 0 is the gap. */
typedef unsigned long Board;

struct node { Board board; short estimate, moves; int gap; };
struct heap { struct node *nodes; size_t count, capacity; };
struct table { Board boards[1 << TABLE_BITS]; unsigned char moves[1 << TABLE_BITS]; int count; };

static const struct { int rows, columns; } steps[] = {{-1, 0}, {1, 0}, {0, -1}, {0, 1}};

static int tile_at(Board board, int cell) { return board >> 4 * cell & 15; }
static int apart(int a, int b) { return a > b ? a - b : b - a; }

static int distance_left(Board board)
{
	int sum = 0;
	for (int cell = 0; cell < CELLS; cell++) {
		int tile = tile_at(board, cell);
		if (tile != 0)
			sum += apart(tile / SIDE, cell / SIDE) + apart(tile % SIDE, cell % SIDE);
	}
	return sum;
}

static int slide(struct node *node, int step)
{
	int row = node->gap / SIDE + steps[step].rows, column = node->gap % SIDE + steps[step].columns;
	if (row < 0 || row >= SIDE || column < 0 || column >= SIDE)
		return 0;
	int cell = row * SIDE + column;
	Board tile = tile_at(node->board, cell);
	node->board ^= tile << 4 * cell | tile << 4 * node->gap;
	node->gap = cell;
	return 1;
}

static int precedes(const struct node *a, const struct node *b)
{
	return a->estimate < b->estimate || (a->estimate == b->estimate && a->moves > b->moves);
}

static void push(struct heap *heap, struct node node)
{
	if (heap->count == heap->capacity) {
		heap->capacity = heap->capacity * 2 + 64;
		heap->nodes = realloc(heap->nodes, heap->capacity * sizeof node);
		if (!heap->nodes)
			abort();
	}
	size_t at = heap->count++;
	for (; at > 0 && precedes(&node, &heap->nodes[(at - 1) / 2]); at = (at - 1) / 2)
		heap->nodes[at] = heap->nodes[(at - 1) / 2];
	heap->nodes[at] = node;
}

static struct node pop(struct heap *heap)
{
	struct node first = heap->nodes[0], last = heap->nodes[--heap->count];
	size_t at = 0;
	for (size_t child; (child = 2 * at + 1) < heap->count; at = child) {
		if (child + 1 < heap->count && precedes(&heap->nodes[child + 1], &heap->nodes[child]))
			child++;
		if (!precedes(&heap->nodes[child], &last))
			break;
		heap->nodes[at] = heap->nodes[child];
	}
	heap->nodes[at] = last;
	return first;
}

/* Records the node, unless its board was already reached in as few moves. */
static int improves(struct table *table, const struct node *node)
{
	size_t at = node->board * 0x9e3779b97f4a7c15 >> (64 - TABLE_BITS);
	while (table->boards[at] && table->boards[at] != node->board)
		at = (at + 1) % (1 << TABLE_BITS);
	if (!table->boards[at])
		table->count++;
	else if (table->moves[at] <= node->moves)
		return 0;
	table->boards[at] = node->board;
	table->moves[at] = node->moves;
	return 1;
}

/* Gives -1 for a puzzle that does not fit the table. */
static int solve(struct node start, struct heap *open, struct table *seen)
{
	memset(seen, 0, sizeof *seen);
	open->count = 0;
	push(open, start);
	while (seen->count < MOST_SEEN) {
		struct node node = pop(open);
		if (distance_left(node.board) == 0)
			return node.moves;
		for (int step = 0; step < 4; step++) {
			struct node next = node;
			next.moves++;
			if (slide(&next, step) && improves(seen, &next)) {
				next.estimate = next.moves + distance_left(next.board);
				push(open, next);
			}
		}
	}
	return -1;
}

int main(void)
{
	static struct table seen;
	struct heap open = {0};
	unsigned noise = 1;
	for (int puzzle = 0; puzzle < PUZZLES; puzzle++) {
		struct node start = {.board = 0xfedcba9876543210};
		for (int made = 0, previous = 0; made < SHUFFLES;) {
			noise = noise * 1664525 + 1013904223;
			int step = noise >> 30;
			if (step != (previous ^ 1) && slide(&start, step)) {
				previous = step;
				made++;
			}
		}
		int moves = solve(start, &open, &seen);
		printf("%d moves, %d boards\n", moves, seen.count);
	}
	free(open.nodes);
	return 0;
}
