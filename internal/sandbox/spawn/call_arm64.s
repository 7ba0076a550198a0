#include "textflag.h"

#define SYS_clone 220

// func clone(flags uintptr) int
TEXT ·clone(SB), NOSPLIT|NOFRAME, $0-16
	MOVD flags+0(FP), R0
	MOVD ZR, R1 // the same stack
	MOVD ZR, R2
	MOVD ZR, R3
	MOVD ZR, R4
	MOVD $SYS_clone, R8
	SVC
	MOVD R0, ret+8(FP)
	RET

// func cloneOnto(flags uintptr, stack *byte, s *Script) int
TEXT ·cloneOnto(SB), NOSPLIT|NOFRAME, $0-32
	MOVD flags+0(FP), R0
	MOVD stack+8(FP), R1
	MOVD s+16(FP), R9
	MOVD ZR, R2
	MOVD ZR, R3
	MOVD ZR, R4
	MOVD $SYS_clone, R8
	SVC
	CBZ  R0, child
	MOVD R0, ret+24(FP)
	RET

child:
	MOVD R9, 8(RSP)
	MOVD $·runChild(SB), R0
	BL   (R0)
	UNDEF

// func call(number, a, b, c, d, e uintptr) (result uintptr, errno syscall.Errno)
TEXT ·call(SB), NOSPLIT|NOFRAME, $0-64
	MOVD number+0(FP), R8
	MOVD a+8(FP), R0
	MOVD b+16(FP), R1
	MOVD c+24(FP), R2
	MOVD d+32(FP), R3
	MOVD e+40(FP), R4
	MOVD ZR, R5
	SVC
	CMN  $4095, R0
	BCS  failed
	MOVD R0, result+48(FP)
	MOVD ZR, errno+56(FP)
	RET

failed:
	NEG  R0, R0
	MOVD $-1, R1
	MOVD R1, result+48(FP)
	MOVD R0, errno+56(FP)
	RET
