; Debug information: locations are kept, and the rest is skipped.
@cell = global i32 0

define i32 @main() !dbg !3 {
  store volatile i32 1, ptr @cell, align 4, !dbg !5
    #dbg_value(i32 1, !9, !DIExpression(DW_OP_plus_uconst, 1, DW_OP_stack_value), !5)
  store volatile i32 0, ptr @cell, !nontemporal !{i32 1}, !dbg !20
  %1 = load volatile i32, ptr @cell, !dbg !5
  ret i32 %1, !dbg !5
}

!llvm.dbg.cu = !{!0}
!llvm.module.flags = !{!2}
!0 = distinct !DICompileUnit(language: DW_LANG_C11, file: !1, producer: "a } in \22text\22; line: 5", emissionKind: FullDebug)
!1 = !DIFile(filename: "poem.c", directory: "/source")
!2 = !{i32 2, !"Debug Info Version", i32 3}
!3 = distinct !DISubprogram(name: "main", scope: !1, file: !1, line: 10, type: !4, spFlags: DISPFlagDefinition, unit: !0)
!4 = !DISubroutineType(types: !{})
!20 = !DILocation(line: 77, scope: !7)
!5 = !DILocation(line: 12, column: 3, scope: !3)
!7 = distinct !DILexicalBlock(scope: !3, file: !8, line: 70)
!8 = !DIFile(filename: "/include/verse.h", directory: "/source")
!9 = !DILocalVariable(name: "x", scope: !3, type: !10)
!10 = !DIBasicType(name: "int", size: 32, encoding: DW_ATE_signed)
