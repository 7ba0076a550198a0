//go:build e2e

package main

import "golang.org/x/sys/unix"

var narrowForms = []form{
	{"socketcall", unix.SYS_SOCKETCALL, "socket address socketcall"},
	{"truncate64", unix.SYS_TRUNCATE64, "path length high-length"},
	{"chown32", unix.SYS_CHOWN32, "path uid gid"},
	{"lchown32", unix.SYS_LCHOWN32, "path uid gid"},
	{"fchown32", unix.SYS_FCHOWN32, "fd uid gid"},
	{"utimensat_time64", unix.SYS_UTIMENSAT_TIME64, "dir path timespecs64 at-flags"},
}
