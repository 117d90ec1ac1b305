//! The functions that `growth` grows, and the program around them.

/// The body of a function that turns `%x` into a result, and may use the 8 cells at `%p`.
pub struct Shape {
    pub name: &'static str,
    pub start: &'static str,
    /// Each is repeated in turn. `{i}` is the number of the repeat, `{next}` one more, `{back}` counts down instead,
    /// `{far}` and `{other}` jump about, and `{cell}` is an offset from `%p`.
    pub parts: &'static [&'static str],
    /// What follows them. `{next}` is the number of repeats.
    pub end: &'static str,
}

pub const SHAPES: &[Shape] = &[
    Shape {
        name: "straight",
        start: "",
        parts: &["%a{i} =l add %p, {cell}
            %v{i} =l loadl %a{i}
            %m{i} =l mul %x, 31
            %x =l xor %m{i}, %v{i}
            %s{i} =l add %x, {i}
            storel %s{i}, %a{i}"],
        end: "",
    },
    Shape {
        name: "diamonds",
        start: "",
        parts: &["%c{i} =w and %x, 4
            jnz %c{i}, @then{i}, @else{i}
            @then{i}
            %x =l mul %x, 5
            storel %x, %p
            jmp @join{i}
            @else{i}
            %x =l add %x, {i}
            @join{i}"],
        end: "",
    },
    Shape {
        name: "live-values",
        start: "",
        parts: &["%v{i} =l call $mix(l %x, l {i})", "%x =l mul %x, 3\n%x =l add %x, %v{i}"],
        end: "",
    },
    Shape {
        name: "slots",
        start: "",
        parts: &[
            "%kept{i} =l alloc8 8\n%seen{i} =l alloc8 8",
            "%v{i} =l add %x, {i}\nstorel %v{i}, %kept{i}\nstorel %v{i}, %seen{i}\nstorel %seen{i}, %p",
            "%k{i} =l loadl %kept{i}\n%s{i} =l loadl %seen{i}\n%x =l mul %x, %k{i}\n%x =l xor %x, %s{i}",
        ],
        end: "storel 0, %p",
    },
    Shape {
        name: "loops",
        start: "",
        parts: &["%n{i} =l and %x, 7
            @test{i}
            jnz %n{i}, @body{i}, @done{i}
            @body{i}
            %v{i} =l loadl %p
            %x =l mul %x, 3
            %x =l add %x, %v{i}
            %n{i} =l sub %n{i}, 1
            jmp @test{i}
            @done{i}
            %x =l add %x, {i}"],
        end: "",
    },
    Shape {
        name: "compare-chain",
        start: "",
        parts: &["@test{i}
            %c{i} =w ceql %x, {i}
            jnz %c{i}, @case{i}, @test{next}
            @case{i}
            %v{i} =l loadl %p
            %x =l add %v{i}, {i}
            jmp @end"],
        end: "@test{next}\n@end",
    },
    Shape { name: "calls", start: "", parts: &["%x =l call $step(l %x, l %p, l {i})"], end: "" },
    Shape {
        name: "short-circuits",
        start: "",
        parts: &["@first{i}
            %a{i} =w and %x, 1
            jnz %a{i}, @second{i}, @join{i}
            @second{i}
            %v{i} =l loadl %p
            %b{i} =w cultl %v{i}, %x
            @join{i}
            %c{i} =w phi @first{i} 0, @second{i} %b{i}
            jnz %c{i}, @then{i}, @done{i}
            @then{i}
            storel %x, %p
            @done{i}
            %x =l rotl %x, 1"],
        end: "",
    },
    Shape {
        name: "nested-branches",
        start: "",
        parts: &[
            "%v{i} =l add %x, {i}
            %c{i} =w cnel %v{i}, 77
            jnz %c{i}, @then{i}, @join{i}
            @then{i}
            %x =l mul %v{i}, 5",
            "@join{back}\n%x =l xor %x, %v{back}",
        ],
        end: "",
    },
    Shape {
        name: "nested-loops",
        start: "",
        parts: &[
            "@again{i}\n%v{i} =l loadl %p\n%x =l add %x, %v{i}",
            "%x =l mul %x, 3
            %c{back} =w ceql %x, {back}
            jnz %c{back}, @again{back}, @done{back}
            @done{back}",
        ],
        end: "",
    },
    Shape {
        name: "one-loop",
        start: "%n =l and %x, 7\n@again",
        parts: &["%a{i} =l add %p, {cell}
            %k{i} =l mul %p, {i}
            %v{i} =l loadl %a{i}
            %c{i} =w cultl %v{i}, %x
            jnz %c{i}, @then{i}, @join{i}
            @then{i}
            %d{i} =l ceql %k{i}, 1
            %x =l call $mix(l %x, l %d{i})
            @join{i}"],
        end: "%n =l sub %n, 1\njnz %n, @again, @done\n@done",
    },
    Shape {
        name: "fields",
        start: "%record =l alloc8 320000\n%other =l call $malloc(l 320000)",
        parts: &[
            "%o{i} =l mul {i}, 8
            %a{i} =l add %record, %o{i}
            %b{i} =l add %other, %o{i}
            %x =l add %x, {i}
            storel %x, %a{i}
            storel %x, %b{i}",
            "%v{i} =l loadl %a{back}\n%w{i} =l loadl %b{i}\n%x =l mul %x, %v{i}\n%x =l xor %x, %w{i}",
        ],
        end: "",
    },
    Shape {
        name: "checks",
        start: "%base =l and %x, 15\n%length =l or %x, 1048576",
        parts: &["%o{i} =l add %base, {i}
            check %o{i}, 2, %length
            %x =l add %x, %o{i}
            check %base, 1, %length
            storel %x, %p"],
        end: "",
    },
    Shape {
        name: "state-machine",
        start: "%fuel =w copy 20000",
        parts: &[
            "%v{i} =l add %x, {i}",
            "@state{i}
            %v{far} =l xor %v{other}, %x
            %x =l mul %x, 6364136223846793005
            %x =l add %x, %v{i}
            %fuel =w sub %fuel, 1
            jnz %fuel, @choose{i}, @out
            @choose{i}
            %c{i} =w csltl %x, 0
            jnz %c{i}, @state{far}, @state{next}",
        ],
        end: "@state{next}\njmp @state0\n@out",
    },
    Shape {
        name: "call-chain",
        start: "",
        parts: &["%y =l mul %x, 1{i}
            %y =l xor %y, %x
            %y =l call $link{i}(l %y)
            ret %y
            }
            function l $link{i}(l %x) {
            @start"],
        end: "",
    },
];

/// It prints the result, and on a second line the size of `$grown`'s frame.
pub const HEAD: &str = r#"
data $cells = { l 1 2 3 4 5 6 7 8 }
data $format = { b "%lx\n%ld\n", b 0 }
export data $inputs = { l 1234, l $cells }
data $functions = { l $grown, l $note_depth }
data $depth = { l 0 }
export function w $main() {
@start
	%x =l loadl $inputs
	%at =l add $inputs, 8
	%p =l loadl %at
	%top =l alloc8 8
	%grown =l volatile loadl $functions
	%x =l call %grown(l %x, l %p)
	%depth =l loadl $depth
	%frame =l sub %top, %depth
	call $printf(l $format, ..., l %x, l %frame)
	ret 0
}
function $note_depth() {
@start
	%here =l alloc8 8
	storel %here, $depth
	ret
}
function l $mix(l %x, l %y) {
@start
	%sum =l loadl $inputs
	%sum =l add %sum, %x
	storel %sum, $inputs
	%sum =l xor %sum, %y
	ret %sum
}
function l $step(l %x, l %p, l %amount) {
@start
	%copy =l alloc8 8
	storel %x, %copy
	%odd =w and %x, 1
	jnz %odd, @change, @done
@change
	storel %amount, %copy
	storel %x, %p
@done
	%old =l loadl %copy
	%new =l add %x, %old
	ret %new
}
export function l $grown(l %x, l %p) {
@start
	%note_at =l add $functions, 8
	%note_depth =l volatile loadl %note_at
	call %note_depth()
"#;
