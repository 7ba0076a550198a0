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
