#include "textflag.h"

#define SYS_clone 220
#define SYS_exit_group 94

// func vforkEnter(flags uintptr) syscall.Errno
TEXT ·vforkEnter(SB), NOSPLIT|NOFRAME, $0-16
	MOVD flags+0(FP), R0
	MOVD ZR, R1 // the same stack
	MOVD ZR, R2
	MOVD ZR, R3
	MOVD ZR, R4
	MOVD $SYS_clone, R8
	SVC
	CMP  $0, R0
	BGT  woken
	NEG  R0, R0
	MOVD R0, ret+8(FP)
	RET

woken:
	MOVD $·vforkFrame(SB), R1
	MOVD 0(R1), R2
	CBZ  R2, killed
	MOVD R2, RSP
	MOVD 8(R1), R29
	MOVD 16(R1), R30
	RET  // from vforkExit

killed:
	MOVD $1, R0
	MOVD $SYS_exit_group, R8
	SVC
	B    killed

// func vforkExit()
TEXT ·vforkExit(SB), NOSPLIT|NOFRAME, $0-0
	MOVD $·vforkFrame(SB), R1
	MOVD R30, 16(R1)
	MOVD R29, 8(R1)
	MOVD RSP, R2
	MOVD R2, 0(R1)

exit:
	MOVD ZR, R0
	MOVD $SYS_exit_group, R8
	SVC
	B    exit
