//go:build e2e

package main

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

func init() { acts["describe"], acts["list-tree"] = describe, listTree }

// describe prints all that a sandbox gives its command, and exits: STATUS TOP HOST-NAMESPACES. Descriptor 3 is
// the host's /proc. Of the files it shows those below TOP, and of the mounts those there and at /dev, /proc and /.
func describe(args []string) error {
	if err := unix.Fchdir(3); err != nil {
		return err
	}
	read := func(name string) []string {
		data, err := os.ReadFile("self/" + name)
		if err != nil {
			return []string{err.Error()}
		}
		return strings.Split(strings.TrimSpace(string(data)), "\n")
	}
	host, _ := os.Hostname()
	session, _ := unix.Getsid(0)
	fmt.Printf("argv0 %q\nenv %q\nhost %s\n", filepath.Base(os.Args[0]), os.Environ(), host)
	fmt.Println("ids", os.Getuid(), os.Getgid(), read("uid_map"), read("gid_map"), read("setgroups"))
	parent, _ := os.ReadFile("self/../" + statusField(read("status"), "PPid") + "/status")
	fmt.Println("pid", min(os.Getpid(), 3), "leader", session == os.Getpid(), "parent", strings.Count(statusField(strings.Split(string(parent), "\n"), "NSpid"), "\t"))
	for _, name := range strings.Fields("Umask CapInh CapPrm CapEff CapBnd CapAmb NoNewPrivs Seccomp_filters") {
		fmt.Println(name, statusField(read("status"), name))
	}
	for _, name := range strings.Fields("cgroup ipc net pid user uts") {
		link, _ := os.Readlink("self/ns/" + name)
		fmt.Println("namespace", name, "is the host's:", strings.Contains(args[2], link))
	}
	for fd := range 64 {
		if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); err == nil && flags == 0 {
			fmt.Println("fd", fd)
		}
	}
	top := args[1]
	var mounts []string
	for _, line := range read("mountinfo") {
		fields := strings.Fields(line)
		point, after := fields[4], fields[slices.Index(fields, "-")+1:]
		if point != "/" && !strings.HasPrefix(point, top) && !strings.HasPrefix(point, "/dev") && !strings.HasPrefix(point, "/proc") {
			continue
		}
		// bubblewrap leaves the flags of a covered mount as they were.
		var st unix.Statx_t
		if unix.Statx(unix.AT_FDCWD, point, 0, unix.STATX_MNT_ID, &st) != nil || strconv.FormatUint(st.Mnt_id, 10) != fields[0] {
			continue
		}
		// An overlay's options name its layers by descriptor, and the two roots are not made alike.
		options := after[len(after)-1]
		if after[0] == "overlay" || point == "/" {
			options = options[:2]
		}
		mounts = append(mounts, fmt.Sprintln("mount", point, fields[5], after[0], options))
	}
	slices.Sort(mounts)
	fmt.Print(strings.Join(mounts, ""))
	tops := []string{top}
	// The host's /dev changes as other programs come and go.
	if slices.ContainsFunc(mounts, func(line string) bool { return strings.HasPrefix(line, "mount /dev/null ") }) && top != "/" {
		tops = append(tops, "/dev")
	}
	if err := listTree(tops); err != nil {
		return err
	}
	status, err := strconv.Atoi(args[0])
	if err == nil {
		os.Exit(status)
	}
	return err
}

func statusField(lines []string, name string) string {
	for _, line := range lines {
		if value, ok := strings.CutPrefix(line, name+":\t"); ok {
			return value
		}
	}
	return ""
}

// listTree prints each file's mode, owner and content, or why it cannot.
func listTree(tops []string) error {
	for _, top := range tops {
		_ = filepath.WalkDir(top, func(name string, entry fs.DirEntry, err error) error {
			var st unix.Stat_t
			switch {
			case slices.Contains([]string{"/usr", "/proc", "/probe"}, name), entry != nil && entry.Name() == "work":
				if entry.IsDir() {
					return fs.SkipDir
				}
				return nil
			case err == nil:
				err = unix.Lstat(name, &st)
			}
			content, _ := os.Readlink(name)
			if st.Mode&unix.S_IFMT == unix.S_IFREG {
				data, err := os.ReadFile(name)
				content = fmt.Sprint(string(data), err)
			}
			fmt.Printf("file %s %o %d:%d %q %v\n", name, st.Mode, st.Uid, st.Gid, content, err)
			return nil
		})
	}
	return nil
}
