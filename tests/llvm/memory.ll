; The stack, copies and fills, atomics, and the assembly that is understood.
@size = global i64 300
@cell = global i64 u0x1111111111111180
@float = global double 1.5

define i32 @main() {
  call void @stack()
  call void @copies()
  call void @atomics()
  call void @assembly()
  call void @forged_addresses()
  ret i32 0
}

define void @stack() {
start:
  %slot = alloca i8, align 128
  %size = load volatile i64, ptr @size
  %address = ptrtoint ptr %slot to i7
  %is_aligned = icmp eq i7 %address, 0
  call void @expect_true(i1 %is_aligned)
  br label %loop
loop:
  %turn = phi i32 [0, %start], [%next, %loop]
  %saved = call ptr @llvm.stacksave.p0()
  %array = alloca i64, i64 %size, align 32
  %last = getelementptr i64, ptr %array, i16 299
  store volatile i64 0, ptr %last
  call void @llvm.stackrestore.p0(ptr %saved)
  %next = add i32 %turn, 1
  %more = icmp ult i32 %next, 100000
  br i1 %more, label %loop, label %done
done:
  ret void
}

define void @copies() {
  %a = alloca [320 x i8]
  %b = alloca [320 x i8]
  %size = load volatile i64, ptr @size
  %byte = trunc i64 %size to i8
  call void @llvm.lifetime.start.p0(i64 320, ptr %a)
  call void @llvm.memset.p0.i64(ptr %a, i8 7, i64 320, i1 false)
  call void @llvm.memset.p0.i64(ptr %a, i8 %byte, i64 7, i1 true)
  call void @expect_at(ptr %a, i64 u0x072C2C2C2C2C2C2C)
  store i32 u0x04030201, ptr %a
  %a.1 = getelementptr i8, ptr %a, i64 1
  call void @llvm.memmove.p0.p0.i64(ptr %a.1, ptr %a, i64 15, i1 false)
  %a.2 = getelementptr i8, ptr %a.1, i1 false
  call void @expect_at(ptr %a.2, i64 u0x072C2C2C04030201)
  call void @llvm.memmove.p0.p0.i64(ptr %a, ptr %a.1, i64 %size, i1 false)
  call void @llvm.memcpy.p0.p0.i64(ptr %b, ptr %a, i64 %size, i1 false)
  call void @llvm.memcpy.p0.p0.i64(ptr %b, ptr @cell, i64 3, i1 false)
  call void @llvm.memcpy.p0.p0.i64(ptr null, ptr null, i64 0, i1 false)
  call void @expect_at(ptr %b, i64 u0x072C2C2C04111180)
  ret void
}

define void @atomics() {
  %size = load atomic i64, ptr @size acquire, align 8
  ; The byte is 44, with more bits above it.
  %byte = trunc i64 %size to i8
  %1 = atomicrmw max ptr @cell, i8 %byte seq_cst
  call void @expect8(i8 %1, i8 -128)
  %2 = cmpxchg ptr @cell, i8 %byte, i8 6 acq_rel monotonic
  %3 = extractvalue { i8, i1 } %2, 1
  call void @expect_true(i1 %3)
  %4 = cmpxchg weak volatile ptr @cell, i16 5, i16 0 seq_cst seq_cst, align 2
  %5 = extractvalue { i16, i1 } %4, 1
  %6 = xor i1 %5, true
  call void @expect_true(i1 %6)
  atomicrmw sub ptr @cell, i8 7 monotonic
  atomicrmw umin ptr @cell, i8 -2 monotonic
  atomicrmw nand ptr @cell, i16 u0x0F0F release
  atomicrmw or ptr @cell, i32 u0x02000000 acquire
  atomicrmw xor ptr @cell, i64 u0x1000000000000000 syncscope("singlethread") seq_cst
  atomicrmw add ptr @cell, i32 1 seq_cst
  fence seq_cst
  %old = atomicrmw xchg ptr @cell, i64 0 seq_cst
  call void @expect(i64 %old, i64 u0x011111111311FEF2)
  store atomic i16 -1, ptr @cell seq_cst, align 2
  store atomic i8 1, ptr @cell release, align 1
  call void @expect_at(ptr @cell, i64 u0xFF01)
  atomicrmw fadd ptr @float, double 2.0 seq_cst
  atomicrmw fmax ptr @float, double 3.0 seq_cst
  %float = load atomic double, ptr @float unordered, align 8
  call void @expect_double(double %float, double 3.5)
  ret void
}

@near = internal global i64 0
@far = internal global i64 0
@distance = global i32 0

define internal ptr @decompress(ptr %base, i32 %distance) {
  %start = ptrtoint ptr %base to i64
  %wide = sext i32 %distance to i64
  %sum = add i64 %start, %wide
  %address = inttoptr i64 %sum to ptr
  ret ptr %address
}

; A pointer that is made of an integer may lie in any object.
define void @forged_addresses() {
  store volatile i32 trunc (i64 sub (i64 ptrtoint (ptr @far to i64), i64 ptrtoint (ptr @near to i64)) to i32), ptr @distance
  %distance = load volatile i32, ptr @distance
  store i64 1, ptr @far
  %address = call ptr @decompress(ptr @near, i32 %distance)
  store i64 2, ptr %address
  %found = load i64, ptr @far
  call void @expect(i64 %found, i64 2)
  ret void
}

define void @assembly() {
  call void asm sideeffect "", "~{memory}"()
  call void asm sideeffect "/* nothing */ # at all", "r,*m"(i32 1, ptr elementtype(i64) @cell)
  call void asm sideeffect "pause", ""()
  %hidden = call double asm "", "=x,0"(double 2.5)
  call void @expect_double(double %hidden, double 2.5)
  %named = call double asm "", "={xmm3},{xmm3}"(double 4.5)
  call void @expect_double(double %named, double 4.5)
  %either = call i64 asm "", "=r|r,0|0"(i64 6)
  call void @expect(i64 %either, i64 6)
  call void asm "", "=*imr,0"(ptr elementtype(i64) @cell, i64 42)
  call void @expect_at(ptr @cell, i64 42)

  %closed = call i64 asm sideeffect "syscall", "={ax},{ax},{di},~{rcx},~{r11},~{memory}"(i64 3, i32 -1)
  call void @expect(i64 %closed, i64 -9)
  %mapped = call { ptr, i64, i64 } asm sideeffect inteldialect "syscall", "=&{ax},={cx},={r11},0,{r9},{r8},{r10},{dx},{si},{di},~{memory}"(ptr inttoptr (i64 9 to ptr), i64 0, i64 -1, i64 34, i64 3, i64 4096, i64 0)
  %page = extractvalue { ptr, i64, i64 } %mapped, 0
  call void @expect_at(ptr %page, i64 0)
  ; 2 GiB without access. With its sign, the length would be too great.
  %reserved = call i64 asm sideeffect "syscall", "={ax},0,{di},{si},{dx},{r10},{r8},{r9},~{rcx},~{r11}"(i64 9, i64 0, i32 u0x80000000, i32 0, i32 34, i32 -1, i64 0)
  %is_reserved = icmp sgt i64 %reserved, 0
  call void @expect_true(i1 %is_reserved)

  %plain = call { i32, i32, i32, i32 } asm "cpuid", "={ax},={bx},={cx},={dx},0"(i32 0)
  %saved = call { i32, i32, i32, i32 } asm sideeffect inteldialect "mov ${0:q}, rbx\0Acpuid\0Axchg ${0:q}, rbx", "=&r,=&{ax},=&{cx},=&{dx},1,2"(i32 0, i32 0)
  %vendor = extractvalue { i32, i32, i32, i32 } %plain, 1
  %again = extractvalue { i32, i32, i32, i32 } %saved, 0
  call void @expect32(i32 %again, i32 %vendor)
  %is_text = icmp ugt i32 %vendor, u0x20202020
  call void @expect_true(i1 %is_text)
  %features = call { i32, i32, i32, i32 } asm "cpuid", "={ax},={bx},={cx},={dx},0"(i32 1)
  %flags = extractvalue { i32, i32, i32, i32 } %features, 2
  %shifted = lshr i32 %flags, 27
  %has_xgetbv = trunc i32 %shifted to i1
  br i1 %has_xgetbv, label %ask, label %done
ask:
  %state = call { i32, i32 } asm "xgetbv", "={ax},={dx},{cx}"(i32 0)
  %low = extractvalue { i32, i32 } %state, 0
  %saves_x87 = trunc i32 %low to i1
  call void @expect_true(i1 %saves_x87)
  br label %done
done:
  ret void
}

declare void @expect(i64, i64)
declare void @expect32(i32, i32)
declare void @expect8(i8, i8)
declare void @expect_true(i1)
declare void @expect_double(double, double)
declare void @expect_at(ptr, i64)
declare ptr @llvm.stacksave.p0()
declare void @llvm.stackrestore.p0(ptr)
declare void @llvm.lifetime.start.p0(i64, ptr)
declare void @llvm.memset.p0.i64(ptr, i8, i64, i1)
declare void @llvm.memcpy.p0.p0.i64(ptr, ptr, i64, i1)
declare void @llvm.memmove.p0.p0.i64(ptr, ptr, i64, i1)
