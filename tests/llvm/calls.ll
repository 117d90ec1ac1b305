; Aggregates as values, and each way that an argument or a result travels.
%record = type { i8, [2 x i48], { double, i1 } }
%big = type { [5 x i64] }

@record = global %record { i8 -1, [2 x i48] [i48 5, i48 -6], { double, i1 } { double 2.5, i1 true } }
@big = global %big { [5 x i64] [i64 1, i64 2, i64 3, i64 4, i64 5] }
@format = constant [11 x i8] c"%d%.1f%hhd\00"
@jump = global [64 x i64] zeroinitializer

define i32 @main() {
  %copy = alloca %record
  %result = alloca %big
  %record = load %record, ptr @record
  %changed = call fastcc %record @change(%record %record, i1 true)
  store %record %changed, ptr %copy
  %field = getelementptr %record, ptr %copy, i32 0, i32 1, i64 1
  %element = load i48, ptr %field
  %element.64 = sext i48 %element to i64
  call void @expect(i64 %element.64, i64 -7)
  %inner = extractvalue %record %changed, 2
  %double = extractvalue { double, i1 } %inner, 0
  call void @expect_double(double %double, double 2.5)

  %pair = call { i64, double } @split(double 6.25)
  %fraction = extractvalue { i64, double } %pair, 1
  call void @expect_double(double %fraction, double 0.25)
  %quotient = call { i64, i64 } @ldiv(i64 47, i64 10)
  %remainder = extractvalue { i64, i64 } %quotient, 1
  call void @expect(i64 %remainder, i64 7)
  %scaled = call { double, i32 } @llvm.frexp.f64.i32(double %double)
  %exponent = extractvalue { double, i32 } %scaled, 1
  call void @expect32(i32 %exponent, i32 2)

  call void @spoil(ptr sret(%big) %result, ptr byval(%big) align 8 @big)
  call void @expect_at(ptr @big, i64 1)
  call void @expect_at(ptr %result, i64 99)
  %returned = call ptr @spoil(ptr %result, ptr byval(%big) align 8 @big)
  %is_same = icmp eq ptr %returned, %result
  call void @expect_true(i1 %is_same)

  %wide = call i128 @late(i64 1, i64 1, i64 1, i64 1, i64 1, i128 36893488147419103233, i64 3)
  %is_right = icmp eq i128 %wide, 110680464442257309699
  call void @expect_true(i1 %is_right)
  %byte = trunc i64 %element.64 to i8
  %magnitude = call i32 @abs(i8 zeroext %byte)
  call void @expect32(i32 %magnitude, i32 249)

  %sum = call double (i32, ...) @sum(i32 1, double 0.5, i64 3)
  call void @expect_double(double %sum, double 4.0)
  call i32 (ptr, ptr, ...) @sprintf(ptr %result, ptr @format, i32 123, double 4.5, i8 signext -1)
  call void @expect_at(ptr %result, i64 u0x312D352E34333231)

  %turn = call i32 @_setjmp(ptr @jump)
  %is_first = icmp eq i32 %turn, 0
  br i1 %is_first, label %leave, label %back
leave:
  call void @longjmp(ptr @jump, i32 8)
  unreachable
back:
  call void @expect32(i32 %turn, i32 8)
  ret i32 0
}

define internal fastcc %record @change(%record %old, i1 %wanted) {
  %element = extractvalue %record %old, 1, 1
  %less = sub i48 %element, 1
  %new = insertvalue %record %old, i48 %less, 1, 1
  %chosen = select i1 %wanted, %record %new, %record zeroinitializer
  %frozen = freeze %record %chosen
  ret %record %frozen
}

define { i64, double } @split(double %x) {
  %whole = fptosi double %x to i64
  %back = sitofp i64 %whole to double
  %rest = fsub double %x, %back
  %1 = insertvalue { i64, double } poison, i64 %whole, 0
  %2 = insertvalue { i64, double } %1, double %rest, 1
  ret { i64, double } %2
}

define void @spoil(ptr sret(%big) %result, ptr byval(%big) align 8 %own) {
  store i64 99, ptr %own
  call void @llvm.memcpy.p0.p0.i64(ptr %result, ptr %own, i64 40, i1 false)
  ret void
}

define i128 @late(i64, i64, i64, i64, i64, i128 %wide, i64 %factor) {
  %extended = zext i64 %factor to i128
  %product = mul i128 %wide, %extended
  ret i128 %product
}

define double @sum(i32, ...) {
  %list = alloca [3 x i64]
  %again = alloca [3 x i64]
  call void @llvm.va_start.p0(ptr %list)
  call void @llvm.va_copy.p0(ptr %again, ptr %list)
  %a = va_arg ptr %list, double
  %n = va_arg ptr %list, i64
  %b = va_arg ptr %again, double
  call void @llvm.va_end.p0(ptr %list)
  %c = uitofp i64 %n to double
  %ab = fadd double %a, %b
  %abc = fadd double %ab, %c
  ret double %abc
}

declare void @expect(i64, i64)
declare void @expect32(i32, i32)
declare void @expect_true(i1)
declare void @expect_double(double, double)
declare void @expect_at(ptr, i64)
declare { i64, i64 } @ldiv(i64, i64)
declare i32 @abs(i32)
declare i32 @sprintf(ptr, ptr, ...)
declare i32 @_setjmp(ptr) #0
declare void @longjmp(ptr, i32)
declare { double, i32 } @llvm.frexp.f64.i32(double)
declare void @llvm.memcpy.p0.p0.i64(ptr, ptr, i64, i1)
declare void @llvm.va_start.p0(ptr)
declare void @llvm.va_copy.p0(ptr, ptr)
declare void @llvm.va_end.p0(ptr)

attributes #0 = { nounwind returns_twice "frame-pointer"="all" }
