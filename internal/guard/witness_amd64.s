#include "textflag.h"

#define SYS_clone 56
#define SYS_exit 60
#define CLONE_VM 0x100

// func cloneCalls(calls *rawCall) int
TEXT ·cloneCalls(SB), NOSPLIT|NOFRAME, $0-16
	MOVQ  calls+0(FP), R12
	MOVL  $CLONE_VM, DI
	XORL  SI, SI           // the same stack, which the child never touches
	XORL  DX, DX
	XORL  R10, R10
	XORL  R8, R8
	MOVL  $SYS_clone, AX
	SYSCALL
	TESTQ AX, AX
	JEQ   next
	MOVQ  AX, ret+8(FP)
	RET

next:
	MOVQ  0(R12), AX
	MOVQ  8(R12), DI
	MOVQ  16(R12), SI
	MOVQ  24(R12), DX
	MOVQ  32(R12), R10
	MOVQ  40(R12), R8
	MOVQ  48(R12), R13
	ADDQ  $56, R12
	SYSCALL
	TESTQ AX, AX
	JPL   next
	TESTQ R13, R13
	JEQ   failed
	NEGQ  AX
	MOVB  AX, (R13)
	JMP   next

failed:
	MOVL $1, DI
	MOVL $SYS_exit, AX
	SYSCALL
	JMP  failed
