//go:build e2e && (amd64 || 386)

package main

import "golang.org/x/sys/unix"

var ownForms = append([]form{
	{"open", unix.SYS_OPEN, "path open-flags mode"},
	{"creat", unix.SYS_CREAT, "path mode"},
	{"mkdir", unix.SYS_MKDIR, "new-path folder-mode"},
	{"mknod", unix.SYS_MKNOD, "new-path node"},
	{"symlink", unix.SYS_SYMLINK, "path new-path"},
	{"link", unix.SYS_LINK, "path new-path"},
	{"unlink", unix.SYS_UNLINK, "path"},
	{"rmdir", unix.SYS_RMDIR, "path"},
	{"rename", unix.SYS_RENAME, "path new-path"},
	{"chmod", unix.SYS_CHMOD, "path mode"},
	{"chown", unix.SYS_CHOWN, "path uid gid"},
	{"lchown", unix.SYS_LCHOWN, "path uid gid"},
	{"utime", unix.SYS_UTIME, "path seconds"},
	{"utimes", unix.SYS_UTIMES, "path timevals"},
	{"futimesat", unix.SYS_FUTIMESAT, "dir path timevals"},
}, narrowForms...)
