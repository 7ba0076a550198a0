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
