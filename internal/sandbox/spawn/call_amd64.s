#include "textflag.h"

#define SYS_clone 56

// func clone(flags uintptr) int
TEXT ·clone(SB), NOSPLIT|NOFRAME, $0-16
	MOVQ flags+0(FP), DI
	XORL SI, SI // the same stack
	XORL DX, DX
	XORL R10, R10
	XORL R8, R8
	MOVL $SYS_clone, AX

	// A child that shares the stack overwrites the return address.
	MOVQ 0(SP), R9
	SYSCALL
	MOVQ R9, 0(SP)
	MOVQ AX, ret+8(FP)
	RET

// func cloneOnto(flags uintptr, stack *byte, s *Script) int
TEXT ·cloneOnto(SB), NOSPLIT|NOFRAME, $0-32
	MOVQ  flags+0(FP), DI
	MOVQ  stack+8(FP), SI
	MOVQ  s+16(FP), R12
	XORL  DX, DX
	XORL  R10, R10
	XORL  R8, R8
	MOVL  $SYS_clone, AX
	SYSCALL
	TESTQ AX, AX
	JEQ   child
	MOVQ  AX, ret+24(FP)
	RET

child:
	MOVQ R12, 0(SP)
	MOVQ $·runChild(SB), AX
	CALL AX
	INT  $3

// func call(number, a, b, c, d, e uintptr) (result uintptr, errno syscall.Errno)
TEXT ·call(SB), NOSPLIT|NOFRAME, $0-64
	MOVQ number+0(FP), AX
	MOVQ a+8(FP), DI
	MOVQ b+16(FP), SI
	MOVQ c+24(FP), DX
	MOVQ d+32(FP), R10
	MOVQ e+40(FP), R8
	XORL R9, R9
	SYSCALL
	CMPQ AX, $-4095
	JCC  failed
	MOVQ AX, result+48(FP)
	MOVQ $0, errno+56(FP)
	RET

failed:
	NEGQ AX
	MOVQ $-1, result+48(FP)
	MOVQ AX, errno+56(FP)
	RET
