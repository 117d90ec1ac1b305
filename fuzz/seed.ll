; Seeds for the fuzzer. Each paragraph is a valid module.
source_filename = "seed.c"
target datalayout = "e-m:e-p270:32:32-p271:32:32-p272:64:64-i64:64-i128:128-f80:128-n8:16:32:64-S128"
target triple = "x86_64-pc-linux-gnu"
%pair = type { i8, [3 x i16], <{ i32, ptr }> }
$group = comdat any
@text = private unnamed_addr constant [4 x i8] c"a\0A\22\00", align 1
@group = linkonce_odr global %pair { i8 -1, [3 x i16] [i16 1, i16 undef, i16 3], <{ i32, ptr }> <{ i32 7, ptr getelementptr inbounds (i8, ptr @text, i64 2) }> }, comdat
@zeros = common global [16 x i64] zeroinitializer, align 16
@floats = hidden constant { float, double, <2 x i33> } { float 1.5, double 0x7FF8000000000000, <2 x i33> <i33 1, i33 -1> }, section ".rodata.floats"
@distance = global i32 trunc (i64 sub (i64 ptrtoint (ptr @text to i64), i64 ptrtoint (ptr @distance to i64)) to i32)
@"other name" = weak alias i8, getelementptr (i8, ptr @floats, i64 4)
@wide = global i128 -170141183460469231731687303715884105727

@own = thread_local(initialexec) global i32 1
@optional = extern_weak global i32
@llvm.global_ctors = appending global [1 x { i32, ptr, ptr }] [{ i32, ptr, ptr } { i32 101, ptr @prepare, ptr null }]
@llvm.used = appending global [1 x ptr] [ptr @own], section "llvm.metadata"
declare ptr @llvm.threadlocal.address.p0(ptr)
define internal void @prepare() #0 {
  %1 = call ptr @llvm.threadlocal.address.p0(ptr @own)
  store volatile ptr @optional, ptr %1, align 4
  ret void
}
attributes #0 = { noinline nounwind "frame-pointer"="all" }

define i128 @wide_arithmetic(i128 %a, i128 %b, i65 %c, i7 %d) {
  %e = zext i65 %c to i128
  %f = sext i7 %d to i128
  %g = mul nsw i128 %a, %e
  %h = sdiv exact i128 %g, %b
  %i = ashr i128 %h, %f
  %j = shl i128 %i, 65
  %k = icmp slt i128 %j, %a
  %l = select i1 %k, i128 %j, i128 -5
  %m = sub i128 %l, %b
  %n = trunc i128 %m to i24
  %o = urem i24 %n, 9
  %p = lshr i24 %o, 3
  %q = xor i24 %p, -1
  %r = zext i24 %q to i256
  %s = add i256 %r, 18446744073709551616
  %t = trunc i256 %s to i128
  ret i128 %t
}

define <4 x i32> @vectors(<4 x i32> %a, <2 x double> %b, ptr %p) {
  %c = load <16 x i8>, ptr %p, align 1
  %d = icmp eq <16 x i8> %c, splat (i8 3)
  %e = bitcast <16 x i1> %d to i16
  %f = zext i16 %e to i32
  %g = insertelement <4 x i32> %a, i32 %f, i32 %f
  %h = shufflevector <4 x i32> %g, <4 x i32> poison, <4 x i32> <i32 3, i32 poison, i32 0, i32 1>
  %i = fmul fast <2 x double> %b, <double 1.0, double -2.5e3>
  %j = bitcast <2 x double> %i to <4 x i32>
  %k = add <4 x i32> %h, %j
  %l = extractelement <4 x i32> %k, i64 2
  %m = call i32 @llvm.vector.reduce.add.v4i32(<4 x i32> %k)
  store <4 x i32> %k, ptr %p
  ret <4 x i32> %k
}
declare i32 @llvm.vector.reduce.add.v4i32(<4 x i32>)

%record = type { i64, { float, i8 }, [2 x ptr] }
define { i64, double } @aggregates(ptr sret(%record) %out, ptr byval(%record) align 8 %in, i32 signext %n) {
  %slot = alloca %record, align 32
  %many = alloca i16, i32 %n
  %a = load %record, ptr %in
  %b = insertvalue %record %a, i8 1, 1, 1
  %c = extractvalue %record %b, 2
  store [2 x ptr] %c, ptr %many
  %d = getelementptr inbounds %record, ptr %slot, i32 %n, i32 2, i64 -1
  %e = ptrtoint ptr %d to i64
  %f = freeze i64 %e
  %g = insertvalue { i64, double } undef, i64 %f, 0
  %h = tail call fastcc { i64, double } @aggregates(ptr sret(%record) %out, ptr byval(%record) %slot, i32 signext 2)
  ret { i64, double } %g
}

@targets = constant [2 x ptr] [ptr blockaddress(@control, %loop), ptr blockaddress(@control, %done)]
define zeroext i8 @control(i8 zeroext %key, ptr %target) personality ptr null {
entry:
  switch i8 %key, label %loop [
    i8 0, label %done
    i8 -1, label %done
    i8 2, label %call
  ]
loop:
  %a = phi i8 [ %key, %entry ], [ %b, %loop ]
  %b = add nuw i8 %a, 1
  indirectbr ptr %target, [label %loop, label %done]
call:
  %c = invoke i8 %target(i8 1) to label %test unwind label %pad
test:
  %d = trunc i8 %c to i1
  br i1 %d, label %done, label %never
pad:
  %e = landingpad { ptr, i32 } cleanup
  resume { ptr, i32 } %e
never:
  unreachable
done:
  %f = phi i8 [ 0, %entry ], [ 0, %entry ], [ %b, %loop ], [ %c, %test ]
  ret i8 %f
}

define float @floats_and_integers(double %a, i64 %b) {
  %c = uitofp i64 %b to double
  %d = frem double %a, %c
  %e = fneg double %d
  %f = fcmp ult double %e, %a
  %g = call double @llvm.fmuladd.f64(double %e, double %a, double 2.0)
  %h = call i32 @llvm.fptosi.sat.i32.f64(double %g)
  %i = call double @llvm.copysign.f64(double %g, double %a)
  %j = call double @llvm.maxnum.f64(double %i, double %a)
  %k = fptoui double %j to i16
  %l = fptrunc double %j to float
  ret float %l
}
declare double @llvm.fmuladd.f64(double, double, double)
declare i32 @llvm.fptosi.sat.i32.f64(double)
declare double @llvm.copysign.f64(double, double)
declare double @llvm.maxnum.f64(double, double)

define i16 @intrinsics(i16 %a, i128 %b, ptr %p) {
  %c = call { i16, i1 } @llvm.smul.with.overflow.i16(i16 %a, i16 3)
  %d = call i128 @llvm.ctlz.i128(i128 %b, i1 false)
  %e = call i128 @llvm.fshl.i128(i128 %b, i128 %d, i128 %d)
  %f = call i16 @llvm.bswap.i16(i16 %a)
  %g = call i16 @llvm.usub.sat.i16(i16 %f, i16 %a)
  %h = call i16 @llvm.smax.i16(i16 %g, i16 5)
  call void @llvm.memcpy.p0.p0.i64(ptr %p, ptr null, i64 24, i1 false)
  call void @llvm.memset.p0.i64(ptr align 8 %p, i8 1, i64 9, i1 true)
  call void @llvm.assume(i1 true) [ "align"(ptr %p, i64 8) ]
  ret i16 %h
}
declare { i16, i1 } @llvm.smul.with.overflow.i16(i16, i16)
declare i128 @llvm.ctlz.i128(i128, i1 immarg)
declare i128 @llvm.fshl.i128(i128, i128, i128)
declare i16 @llvm.bswap.i16(i16)
declare i16 @llvm.usub.sat.i16(i16, i16)
declare i16 @llvm.smax.i16(i16, i16)
declare void @llvm.memcpy.p0.p0.i64(ptr, ptr, i64, i1)
declare void @llvm.memset.p0.i64(ptr, i8, i64, i1)
declare void @llvm.assume(i1)

define i64 @effects(ptr %p, ...) {
  %list = alloca [24 x i8], align 16
  call void @llvm.va_start.p0(ptr %list)
  %a = va_arg ptr %list, i64
  %b = atomicrmw umax ptr %p, i64 %a seq_cst, align 8
  %c = cmpxchg weak ptr %p, i8 1, i8 2 acq_rel monotonic, align 1
  %d = load atomic i32, ptr %p acquire, align 4
  store atomic i32 %d, ptr %p syncscope("singlethread") seq_cst, align 4
  fence seq_cst
  call void asm sideeffect "", "~{memory}"()
  %e = call i64 asm sideeffect "syscall", "={ax},{ax},{di},~{rcx},~{r11},~{memory}"(i64 39, i64 %b)
  %f = call i64 (ptr, ...) @effects(ptr %p, double 1.0, i32 %d)
  ret i64 %e
}
declare void @llvm.va_start.p0(ptr)

define i32 @located(i32 %a) !dbg !2 {
    #dbg_value(i32 %a, !6, !DIExpression(), !4)
  %b = add i32 %a, 1, !dbg !4
  ret i32 %b, !dbg !5
}
!llvm.dbg.cu = !{!0}
!0 = distinct !DICompileUnit(language: DW_LANG_C11, file: !1, emissionKind: FullDebug)
!1 = !DIFile(filename: "seed.c", directory: "project")
!2 = distinct !DISubprogram(name: "located", scope: !1, file: !1, line: 1, unit: !0)
!3 = distinct !DILexicalBlock(scope: !2, file: !1, line: 2, column: 1)
!4 = !DILocation(line: 2, column: 3, scope: !3)
!5 = !DILocation(line: 3, scope: !2, inlinedAt: !4)
!6 = !DILocalVariable(name: "a", scope: !2)
