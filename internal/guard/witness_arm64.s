#include "textflag.h"

#define SYS_clone 220
#define SYS_exit 93
#define CLONE_VM 0x100

// func cloneCalls(calls *rawCall) int
TEXT ·cloneCalls(SB), NOSPLIT|NOFRAME, $0-16
	MOVD calls+0(FP), R9
	MOVD $CLONE_VM, R0
	MOVD ZR, R1          // the same stack, which the child never touches
	MOVD ZR, R2
	MOVD ZR, R3
	MOVD ZR, R4
	MOVD $SYS_clone, R8
	SVC
	CBZ  R0, next
	MOVD R0, ret+8(FP)
	RET

next:
	MOVD 0(R9), R8
	MOVD 8(R9), R0
	MOVD 16(R9), R1
	MOVD 24(R9), R2
	MOVD 32(R9), R3
	MOVD 40(R9), R4
	MOVD 48(R9), R10
	ADD  $56, R9
	SVC
	TBZ  $63, R0, next
	CBZ  R10, failed
	NEG  R0, R0
	MOVB R0, (R10)
	B    next

failed:
	MOVD $1, R0
	MOVD $SYS_exit, R8
	SVC
	B    failed
