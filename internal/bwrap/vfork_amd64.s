#include "textflag.h"

#define SYS_clone 56
#define SYS_exit_group 231

// func vforkEnter(flags uintptr) syscall.Errno
TEXT ·vforkEnter(SB), NOSPLIT|NOFRAME, $0-16
	MOVQ flags+0(FP), DI
	XORL SI, SI // the same stack
	XORL DX, DX
	XORL R10, R10
	XORL R8, R8
	MOVL $SYS_clone, AX
	SYSCALL
	CMPQ AX, $0
	JGT  woken
	NEGQ AX
	MOVQ AX, ret+8(FP)
	RET

woken:
	MOVQ  ·vforkFrame+0(SB), CX
	TESTQ CX, CX
	JEQ   killed
	MOVQ  CX, SP
	MOVQ  ·vforkFrame+8(SB), BP
	RET   // from vforkExit

killed:
	MOVL $1, DI
	MOVL $SYS_exit_group, AX
	SYSCALL
	JMP  killed

// func vforkExit()
TEXT ·vforkExit(SB), NOSPLIT|NOFRAME, $0-0
	MOVQ BP, ·vforkFrame+8(SB)
	MOVQ SP, ·vforkFrame+0(SB)

exit:
	XORL DI, DI
	MOVL $SYS_exit_group, AX
	SYSCALL
	JMP  exit
