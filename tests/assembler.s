# Each paragraph must give the same object in elfsmith's assembler as in GNU as.
nop

# Jumps on both sides of a byte's reach, and labels that are reused.
1: jmp 1f; .skip 127; 1: jne 1f; .skip 128; 1: jz 1b; jmp 1b
2: .skip 126; jc 2b; 2: .skip 127; jnae 2b
3: loop 3b; jrcxz 3b; jecxz 3b; loopnz 3b; call 3b; xbegin 3b
jmp far_away; jpe far_away; call far_away; call far_away@PLT
.weak replaceable; replaceable: call replaceable; jmp replaceable
jmp *%rax; jmp *8(%rax); call *table(,%rax,8); callq *%r11; notrack jmp *%rax

# Relocations.
mov x(%rip), %eax; movl $5, x+4(%rip); cmpb $1, x(%rip); lea 1f(%rip), %rdi; 1:
mov $x, %eax; mov $x, %rax; movabs $x+1, %rax; movabs x, %al; push $x; addl $x, x(%rax); mov x, %ecx
mov x@GOTPCREL(%rip), %rax; call *x@GOTPCREL(%rip); pushq x@GOTPCREL(%rip)
mov t@GOTTPOFF(%rip), %rax; mov %fs:t@TPOFF, %eax; lea t@dtpoff(%rax), %rax
.byte 0x66; lea t@TLSGD(%rip), %rdi; .value 0x6666; rex64; call __tls_get_addr@PLT
mov $2f-1b, %eax; add $2f-1b, %ecx; 2: add $2b-2b+1, %ecx
.data; .quad x, x+8, 1b; .long x-., 1b-., 2b-1b; .quad x-.; .word x; 3: .long 0, x-3b

# Spellings that a disassembler does not write.
lock; cmpxchg %ecx, (%rdx); lock incw (%rax); lock orl $0, %fs:(%rsp); rep; nop; rep stosq; repnz scasb; rep movsb
movsl; lodsw; cmpsl; stos %al, (%rdi); insb; outsl; xlat; cltq; cqto; cwtl; cltd; pushf; popfq; int $3; int $0x80
sal %eax; shlq $1, %rax; shr %cl, %edx; shld %eax, %ebx; imul $5, %eax; imul $500, %rbx, %rcx; mulq 8(%rsp)
test (%rax), %ecx; xchg (%rax), %rcx; xchg %eax, %eax; xchg %ecx, %eax; movzb %al, %ecx; movsb %al, %cx; movslq %eax, %rax
movd %rax, %xmm0; movq %xmm1, %rbx; movq %xmm0, %xmm1; movq (%rax), %mm0; cvtsi2sdq (%rax), %xmm0; cvtsd2si %xmm0, %rax
and $0xfffffff0, %eax; and $~15, %rsp; mov $0xffffffff, %rax; mov $-1, %rax; mov $0x123456789, %rax; mov $'a', %al
setnz %al; setnc (%rax); cmovc %eax, %ebx; cmovnlel %eax, %ebx; cmpltps %xmm0, %xmm1; pclmulhqlqdq %xmm0, %xmm1
pblendvb %xmm1, %xmm2; sha256rnds2 %xmm0, %xmm1, %xmm2; enter $8, $0; ret $8; in (%dx), %al; outb %al, $0x80
faddp; fsubp; fsubrp; fdivp %st, %st(2); fdivr %st(2); fsub %st, %st(3); fxch; fxch %st(2); fcom; fucomp; fucompp
fucomip %st(1); fnstsw; fstsw %ax; fistpll (%rax); fildq (%rax); fldt (%rax); fstps (%rax); fwait; fstcw (%rax)
MOV %EAX, %EBX /* a comment */; mov (,%rax,4), %eax; mov (%rbp), %eax; mov (%r13,%rax), %eax; mov (2+2)*4(%rax), %eax
{vex} vpdpbusd %ymm0, %ymm1, %ymm2; vpdpbusd %ymm0, %ymm1, %ymm2; {evex} vaddps %xmm0, %xmm1, %xmm2

.intel_syntax noprefix
lea rax, [rax + 2 * rdx + 1]; lea rax, [rdx*8 - 4]; mov eax, [rbx + rsp]; mov eax, 8[rbx][rcx*2]; mov eax, [rbx - 8 + 2*2]
mov rax, qword ptr fs:[0]; mov rax, fs:0x28; inc byte ptr [rax]; movzx eax, word ptr [rax]; mov al, 0x7f
lea rax, [rip + x]; mov eax, x[rip]; mov rax, [rip + x@GOTPCREL]; mov eax, offset x; mov eax, x; call x; jmp rax
call qword ptr [rip + x]; 2: dec ecx; jnz 2b; rep stosb; rep movsq; fsub st(1), st; fsubp; fld tbyte ptr [rax]
.set limit, 12; cmp eax, limit; mov eax, [rbx + limit]; push 1; push qword ptr [rax]; movsxd rax, ecx
.att_syntax
mov %eax, %ebx

# Data and expressions.
.data
.byte 1, -1, 255, 'x', '\n', 0b101, 017, 0x1F; .short 1 << 8 | 3 + 1, 7 % 4 * 2; .long 1 == 1, 2 < 1, !0, ~0, -(3 - 5), 1 && 2
.ascii "a;b#c", "\101\x41\t\""; .asciz "x", "y"; .string ""; .float 1.5, -2; .double 0.1; .octa 0x112233445566778899aabbccddeeff00
.balign 8; .byte 1; .p2align 4, 0xaa; .byte 2; .align 16, , 3; .zero 3; .skip 300, 7; .fill 3, 2, 0x1234; .org 500
1: .uleb128 300, 2f - 1b; .sleb128 -200; .space 3f - 2f; 2: .long 0; 3:
n = 1; .byte n; n = n + 1; .byte n, later; .equ later, 9

# Symbols and sections.
.globl f, g; .type f, @function; .hidden f; f: nop; ret; .size f, . - f; .set g, f + 1
.pushsection .note.probe, "", @note; .balign 4; .long 2f - 1f; 1: .asciz "name"; 2: .quad f; .popsection
.section .rodata; .weak w; .protected w; .type w, @object; w: .long 1; .size w, 4; .previous; int3
.section .one, "aG", @progbits, one, comdat; .byte 1
.section .tbss, "awT", @nobits; .globl t; t: .zero 4000
.section .init_array, "aw"; .quad f
.comm shared, 24, 8; .local own; .comm own, 8, 8; .text; mov own(%rip), %eax

# Macros, repetitions and conditions.
.macro add3 to, by=3, rest:vararg; add $\by, \to; .ifnb \rest; .byte \rest; .endif; .endm
add3 %eax; add3 %ebx, 4; add3 by=5, to=%ecx; add3 %edx, 1 + 1, 7, 8
.macro count n; .if \n; .byte \n; count (\n - 1); .endif; .endm; count 3
.macro pair name; \name\()_start: .L\@: jmp .L\@; .long \name\()_start - .; .endm; pair a; pair b
.rept 2; .irp r, ax, bx; push %r\r; .endr; .endr; .irpc d, 89; pop %r\d; .endr
.ifdef a_start; .byte 1; .else; .byte 2; .endif; .if 0; .if 1; .byte 3; .endif; .elseif 2 > 1; .byte 4; .else; .byte 5; .endif
.ifc a, a; .byte 6; .endif; .ifndef nothing; .byte 7; .endif
