; Calls that must not grow the stack, and results of many parts. Each chain of tail calls is far longer than a stack of 8 MB could hold.
%Big = type { i64, i64, i64, i64, i64 }

define i32 @main() {
  %1 = call tailcc i64 @few(i64 2000000, i64 0)
  call void @expect(i64 %1, i64 6000000)
  %2 = call %Big @hidden(i64 20)
  %3 = extractvalue %Big %2, 4
  call void @expect(i64 %3, i64 44)
  %4 = call { i64, i8, i32, double } @several(i64 2000000)
  %5 = extractvalue { i64, i8, i32, double } %4, 2
  call void @expect32(i32 %5, i32 3)
  %6 = extractvalue { i64, i8, i32, double } %4, 3
  call void @expect_double(double %6, double 0.5)
  %7 = call double (i64, ...) @thunk(i64 2000000, i32 7, double 2.5)
  call void @expect_double(double %7, double 9.5)
  call tailcc void @drops(i64 2000000)
  ret i32 0
}

define tailcc void @drops(i64 %n) noinline {
  %done = icmp eq i64 %n, 0
  br i1 %done, label %end, label %more
more:
  %less = sub i64 %n, 1
  tail call tailcc i64 @invents(i64 %less)
  ret void
end:
  ret void
}

define tailcc i64 @invents(i64 %n) noinline {
  tail call tailcc void @drops(i64 %n)
  ret i64 undef
}

; `tail` binds under `tailcc`.
define tailcc i64 @few(i64 %n, i64 %sum) noinline {
start:
  %done = icmp eq i64 %n, 0
  br i1 %done, label %end, label %more
more:
  %r = tail call tailcc i64 @many(i64 %n, i64 1, i64 2, i64 3, i64 4, i64 5, i64 6, i64 %sum, i64 3)
  ret i64 %r
end:
  ret i64 %sum
}

define tailcc i64 @many(i64 %n, i64, i64, i64, i64, i64, i64, i64 %sum, i64 %step) noinline {
  %less = sub i64 %n, 1
  %more = add i64 %sum, %step
  %r = musttail call tailcc i64 @few(i64 %less, i64 %more)
  ret i64 %r
}

@hidden_again = global ptr @hidden

define %Big @hidden(i64 %n) noinline {
  %done = icmp eq i64 %n, 0
  br i1 %done, label %end, label %more
end:
  ret %Big { i64 0, i64 11, i64 22, i64 33, i64 44 }
more:
  %less = sub i64 %n, 1
  %callee = load volatile ptr, ptr @hidden_again
  %r = call %Big %callee(i64 %less)
  ret %Big %r
}

define { i64, i8, i32, double } @several(i64 %n) noinline {
  %done = icmp eq i64 %n, 0
  br i1 %done, label %end, label %more
end:
  ret { i64, i8, i32, double } { i64 1, i8 2, i32 3, double 0.5 }
more:
  %less = sub i64 %n, 1
  %r = musttail call { i64, i8, i32, double } @several(i64 %less)
  ret { i64, i8, i32, double } %r
}

define double @thunk(i64 %n, ...) noinline {
  %done = icmp eq i64 %n, 0
  %less = sub i64 %n, 1
  %callee = select i1 %done, ptr @sum, ptr @thunk
  %r = musttail call double (i64, ...) %callee(i64 %less, ...)
  ret double %r
}

define double @sum(i64 %n, ...) noinline {
  %list = alloca [3 x i64]
  call void @llvm.va_start.p0(ptr %list)
  %whole = va_arg ptr %list, i32
  %part = va_arg ptr %list, double
  %first = sitofp i32 %whole to double
  %sum = fadd double %first, %part
  ret double %sum
}

declare void @llvm.va_start.p0(ptr)
declare void @expect(i64, i64)
declare void @expect32(i32, i32)
declare void @expect_double(double, double)
