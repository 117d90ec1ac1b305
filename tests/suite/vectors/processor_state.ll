; The intrinsics that read or change the processor's state, and those of 512 bits. It exits with 0.

@area = internal global [4096 x i8] zeroinitializer, align 64
@half = internal global <4 x float> splat (float 2.5)

declare void @abort()

define internal void @require(i1 %holds) {
  br i1 %holds, label %yes, label %no
yes:
  ret void
no:
  call void @abort()
  unreachable
}

define internal void @set_rounding(i32 %control) #0 {
  %room = alloca i32
  store i32 %control, ptr %room
  call void @llvm.x86.sse.ldmxcsr(ptr %room)
  ret void
}

define internal void @rounds_to(i32 %wanted) #0 {
  %x = load <4 x float>, ptr @half
  %found = call i32 @llvm.x86.sse.cvtss2si(<4 x float> %x)
  %same = icmp eq i32 %found, %wanted
  call void @require(i1 %same)
  ret void
}

; Each pair saves the mode that rounds to even, and brings it back after that has been changed to upwards.
define internal void @states() #0 {
  %room = alloca i32
  call void @llvm.x86.sse.stmxcsr(ptr %room)
  %usual = load i32, ptr %room
  %up = or i32 %usual, 16384
  call void @llvm.x86.fxsave(ptr @area)
  call void @set_rounding(i32 %up)
  call void @rounds_to(i32 3)
  call void @llvm.x86.fxrstor(ptr @area)
  call void @rounds_to(i32 2)
  call void @llvm.x86.fxsave64(ptr @area)
  call void @set_rounding(i32 %up)
  call void @rounds_to(i32 3)
  call void @llvm.x86.fxrstor64(ptr @area)
  call void @rounds_to(i32 2)
  call void @llvm.x86.xsave(ptr @area, i32 0, i32 2)
  call void @set_rounding(i32 %up)
  call void @rounds_to(i32 3)
  call void @llvm.x86.xrstor(ptr @area, i32 0, i32 2)
  call void @rounds_to(i32 2)
  call void @llvm.x86.xsave64(ptr @area, i32 0, i32 2)
  call void @set_rounding(i32 %up)
  call void @rounds_to(i32 3)
  call void @llvm.x86.xrstor64(ptr @area, i32 0, i32 2)
  call void @rounds_to(i32 2)
  ret void
}

; A generator may have nothing to give, and then gives zero.
define internal void @generators() #0 {
  %rdrand16 = call { i16, i32 } @llvm.x86.rdrand.16()
  %rdrand16.bits = extractvalue { i16, i32 } %rdrand16, 0
  %rdrand16.flag = extractvalue { i16, i32 } %rdrand16, 1
  %rdrand16.zero = icmp eq i16 %rdrand16.bits, 0
  %rdrand16.given = icmp eq i32 %rdrand16.flag, 1
  %rdrand16.fine = or i1 %rdrand16.given, %rdrand16.zero
  call void @require(i1 %rdrand16.fine)
  %rdrand32 = call { i32, i32 } @llvm.x86.rdrand.32()
  %rdrand32.bits = extractvalue { i32, i32 } %rdrand32, 0
  %rdrand32.flag = extractvalue { i32, i32 } %rdrand32, 1
  %rdrand32.zero = icmp eq i32 %rdrand32.bits, 0
  %rdrand32.given = icmp eq i32 %rdrand32.flag, 1
  %rdrand32.fine = or i1 %rdrand32.given, %rdrand32.zero
  call void @require(i1 %rdrand32.fine)
  %rdrand64 = call { i64, i32 } @llvm.x86.rdrand.64()
  %rdrand64.bits = extractvalue { i64, i32 } %rdrand64, 0
  %rdrand64.flag = extractvalue { i64, i32 } %rdrand64, 1
  %rdrand64.zero = icmp eq i64 %rdrand64.bits, 0
  %rdrand64.given = icmp eq i32 %rdrand64.flag, 1
  %rdrand64.fine = or i1 %rdrand64.given, %rdrand64.zero
  call void @require(i1 %rdrand64.fine)
  %rdseed16 = call { i16, i32 } @llvm.x86.rdseed.16()
  %rdseed16.bits = extractvalue { i16, i32 } %rdseed16, 0
  %rdseed16.flag = extractvalue { i16, i32 } %rdseed16, 1
  %rdseed16.zero = icmp eq i16 %rdseed16.bits, 0
  %rdseed16.given = icmp eq i32 %rdseed16.flag, 1
  %rdseed16.fine = or i1 %rdseed16.given, %rdseed16.zero
  call void @require(i1 %rdseed16.fine)
  %rdseed32 = call { i32, i32 } @llvm.x86.rdseed.32()
  %rdseed32.bits = extractvalue { i32, i32 } %rdseed32, 0
  %rdseed32.flag = extractvalue { i32, i32 } %rdseed32, 1
  %rdseed32.zero = icmp eq i32 %rdseed32.bits, 0
  %rdseed32.given = icmp eq i32 %rdseed32.flag, 1
  %rdseed32.fine = or i1 %rdseed32.given, %rdseed32.zero
  call void @require(i1 %rdseed32.fine)
  %rdseed64 = call { i64, i32 } @llvm.x86.rdseed.64()
  %rdseed64.bits = extractvalue { i64, i32 } %rdseed64, 0
  %rdseed64.flag = extractvalue { i64, i32 } %rdseed64, 1
  %rdseed64.zero = icmp eq i64 %rdseed64.bits, 0
  %rdseed64.given = icmp eq i32 %rdseed64.flag, 1
  %rdseed64.fine = or i1 %rdseed64.given, %rdseed64.zero
  call void @require(i1 %rdseed64.fine)
  %before = call i64 @llvm.x86.rdtsc()
  %pair = call { i64, i32 } @llvm.x86.rdtscp()
  %after = extractvalue { i64, i32 } %pair, 0
  %passed = sub i64 %after, %before
  %moves = icmp ne i64 %passed, 0
  call void @require(i1 %moves)
  ret void
}

; Each does to all 512 bits what its form of 256 does to the upper half.
define internal void @halves(<8 x i64> %a, <8 x i64> %b) #0 {
  %a.high = shufflevector <8 x i64> %a, <8 x i64> poison, <4 x i32> <i32 4, i32 5, i32 6, i32 7>
  %b.high = shufflevector <8 x i64> %b, <8 x i64> poison, <4 x i32> <i32 4, i32 5, i32 6, i32 7>
  call void @llvm.x86.avx.vzeroupper()
  call void @llvm.x86.avx.vzeroall()
  %aesenc = call <8 x i64> @llvm.x86.aesni.aesenc.512(<8 x i64> %a, <8 x i64> %b)
  %aesenc.high = call <4 x i64> @llvm.x86.aesni.aesenc.256(<4 x i64> %a.high, <4 x i64> %b.high)
  %aesenc.found = extractelement <8 x i64> %aesenc, i32 6
  %aesenc.wanted = extractelement <4 x i64> %aesenc.high, i32 2
  %aesenc.same = icmp eq i64 %aesenc.found, %aesenc.wanted
  call void @require(i1 %aesenc.same)
  %aesenclast = call <8 x i64> @llvm.x86.aesni.aesenclast.512(<8 x i64> %a, <8 x i64> %b)
  %aesenclast.high = call <4 x i64> @llvm.x86.aesni.aesenclast.256(<4 x i64> %a.high, <4 x i64> %b.high)
  %aesenclast.found = extractelement <8 x i64> %aesenclast, i32 6
  %aesenclast.wanted = extractelement <4 x i64> %aesenclast.high, i32 2
  %aesenclast.same = icmp eq i64 %aesenclast.found, %aesenclast.wanted
  call void @require(i1 %aesenclast.same)
  %aesdec = call <8 x i64> @llvm.x86.aesni.aesdec.512(<8 x i64> %a, <8 x i64> %b)
  %aesdec.high = call <4 x i64> @llvm.x86.aesni.aesdec.256(<4 x i64> %a.high, <4 x i64> %b.high)
  %aesdec.found = extractelement <8 x i64> %aesdec, i32 6
  %aesdec.wanted = extractelement <4 x i64> %aesdec.high, i32 2
  %aesdec.same = icmp eq i64 %aesdec.found, %aesdec.wanted
  call void @require(i1 %aesdec.same)
  %aesdeclast = call <8 x i64> @llvm.x86.aesni.aesdeclast.512(<8 x i64> %a, <8 x i64> %b)
  %aesdeclast.high = call <4 x i64> @llvm.x86.aesni.aesdeclast.256(<4 x i64> %a.high, <4 x i64> %b.high)
  %aesdeclast.found = extractelement <8 x i64> %aesdeclast, i32 6
  %aesdeclast.wanted = extractelement <4 x i64> %aesdeclast.high, i32 2
  %aesdeclast.same = icmp eq i64 %aesdeclast.found, %aesdeclast.wanted
  call void @require(i1 %aesdeclast.same)
  %pclmulqdq = call <8 x i64> @llvm.x86.pclmulqdq.512(<8 x i64> %a, <8 x i64> %b, i8 17)
  %pclmulqdq.high = call <4 x i64> @llvm.x86.pclmulqdq.256(<4 x i64> %a.high, <4 x i64> %b.high, i8 17)
  %pclmulqdq.found = extractelement <8 x i64> %pclmulqdq, i32 6
  %pclmulqdq.wanted = extractelement <4 x i64> %pclmulqdq.high, i32 2
  %pclmulqdq.same = icmp eq i64 %pclmulqdq.found, %pclmulqdq.wanted
  call void @require(i1 %pclmulqdq.same)
  ret void
}

define i32 @main() #0 {
  call void @states()
  call void @generators()
  call void @llvm.x86.sse2.clflush(ptr @area)
  call void @halves(<8 x i64> <i64 1, i64 2, i64 3, i64 4, i64 5, i64 6, i64 7, i64 8>, <8 x i64> splat (i64 99))
  ret i32 0
}

declare <4 x i64> @llvm.x86.aesni.aesdec.256(<4 x i64>, <4 x i64>)
declare <8 x i64> @llvm.x86.aesni.aesdec.512(<8 x i64>, <8 x i64>)
declare <4 x i64> @llvm.x86.aesni.aesdeclast.256(<4 x i64>, <4 x i64>)
declare <8 x i64> @llvm.x86.aesni.aesdeclast.512(<8 x i64>, <8 x i64>)
declare <4 x i64> @llvm.x86.aesni.aesenc.256(<4 x i64>, <4 x i64>)
declare <8 x i64> @llvm.x86.aesni.aesenc.512(<8 x i64>, <8 x i64>)
declare <4 x i64> @llvm.x86.aesni.aesenclast.256(<4 x i64>, <4 x i64>)
declare <8 x i64> @llvm.x86.aesni.aesenclast.512(<8 x i64>, <8 x i64>)
declare void @llvm.x86.avx.vzeroall()
declare void @llvm.x86.avx.vzeroupper()
declare void @llvm.x86.fxrstor(ptr)
declare void @llvm.x86.fxrstor64(ptr)
declare void @llvm.x86.fxsave(ptr)
declare void @llvm.x86.fxsave64(ptr)
declare <4 x i64> @llvm.x86.pclmulqdq.256(<4 x i64>, <4 x i64>, i8)
declare <8 x i64> @llvm.x86.pclmulqdq.512(<8 x i64>, <8 x i64>, i8)
declare { i16, i32 } @llvm.x86.rdrand.16()
declare { i32, i32 } @llvm.x86.rdrand.32()
declare { i64, i32 } @llvm.x86.rdrand.64()
declare { i16, i32 } @llvm.x86.rdseed.16()
declare { i32, i32 } @llvm.x86.rdseed.32()
declare { i64, i32 } @llvm.x86.rdseed.64()
declare i64 @llvm.x86.rdtsc()
declare { i64, i32 } @llvm.x86.rdtscp()
declare i32 @llvm.x86.sse.cvtss2si(<4 x float>)
declare void @llvm.x86.sse.ldmxcsr(ptr)
declare void @llvm.x86.sse.stmxcsr(ptr)
declare void @llvm.x86.sse2.clflush(ptr)
declare void @llvm.x86.xrstor(ptr, i32, i32)
declare void @llvm.x86.xrstor64(ptr, i32, i32)
declare void @llvm.x86.xsave(ptr, i32, i32)
declare void @llvm.x86.xsave64(ptr, i32, i32)

attributes #0 = { "target-features"="+avx2,+rdrnd,+rdseed,+xsave,+vaes,+vpclmulqdq" }
