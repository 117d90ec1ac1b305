; Phis, switches, indirect branches and invokes, with blocks in an order that puts uses before definitions.
@steps = constant [3 x ptr] [ptr blockaddress(@interpret, %add), ptr blockaddress(@interpret, %"double it"), ptr blockaddress(@interpret, %stop)]

define i32 @main() personality ptr @personality {
  br label %first
second:
  call void @expect8(i8 %fibonacci, i8 121)
  %1 = call i32 @classify(i32 511)
  call void @expect32(i32 %1, i32 10)
  %2 = call i32 @classify(i32 3)
  call void @expect32(i32 %2, i32 10)
  %3 = call i32 @classify(i32 260)
  call void @expect32(i32 %3, i32 20)
  %4 = call i32 @classify(i32 5)
  call void @expect32(i32 %4, i32 30)
  %5 = call i32 @classify_wide(i128 18446744073709551617)
  call void @expect32(i32 %5, i32 2)
  %6 = call i32 @classify_wide(i128 1)
  call void @expect32(i32 %6, i32 1)
  %7 = call i32 @classify_wide(i128 18446744073709551615)
  call void @expect32(i32 %7, i32 0)
  %8 = invoke i32 @interpret(ptr blockaddress(@interpret, %add))
          to label %joined unwind label %pad
pad:
  %exception = landingpad { ptr, i32 } cleanup
  resume { ptr, i32 } %exception
joined:
  %result = phi i32 [%8, %second]
  call void @expect32(i32 %result, i32 12)
  ret i32 0
first:
  %fibonacci = call i8 @fibonacci(i32 14)
  br label %second
}

; The phis swap, and the sum wraps.
define i8 @fibonacci(i32 %count) {
start:
  br label %loop
loop:
  %a = phi i8 [0, %start], [%b, %loop]
  %b = phi i8 [1, %start], [%sum, %loop]
  %state = phi { i32, i1 } [{ i32 0, i1 false }, %start], [%next, %loop]
  %sum = add i8 %a, %b
  %turn = extractvalue { i32, i1 } %state, 0
  %next = call { i32, i1 } @llvm.uadd.with.overflow.i32(i32 %turn, i32 1)
  %is_done = icmp eq i32 %turn, %count
  br i1 %is_done, label %done, label %loop
done:
  %same = udiv i8 %a, 1
  ret i8 %same
}

define i32 @classify(i32 %number) {
start:
  %byte = trunc i32 %number to i8
  switch i8 %byte, label %other [
    i8 -1, label %done
    i8 4, label %four
    i8 3, label %done
  ]
four:
  br label %done
other:
  br label %done
done:
  %class = phi i32 [10, %start], [20, %four], [10, %start], [30, %other]
  ret i32 %class
}

define i32 @classify_wide(i128 %number) {
  switch i128 %number, label %none [i128 1, label %one i128 18446744073709551617, label %two i128 -1, label %two]
one:
  ret i32 1
two:
  ret i32 2
none:
  ret i32 0
}

define i32 @interpret(ptr %first) {
start:
  br label %dispatch
dispatch:
  %step = phi ptr [%first, %start], [%second, %add], [blockaddress(@interpret, %stop), %"double it"]
  %value = phi i32 [1, %start], [%more, %add], [%twice, %"double it"]
  indirectbr ptr %step, [label %stop, label %add, label %"double it"]
add:
  %more = add i32 %value, 5
  %second = load ptr, ptr getelementptr (ptr, ptr @steps, i64 1)
  br label %dispatch
"double it":
  %twice = mul i32 %value, 2
  br label %dispatch
stop:
  %last = phi i32 [%value, %dispatch]
  ret i32 %last
}

define i32 @personality(...) {
  ret i32 0
}

declare void @expect32(i32, i32)
declare void @expect8(i8, i8)
declare { i32, i1 } @llvm.uadd.with.overflow.i32(i32, i32)
