// Package procfs reads what /proc says of processes. It runs on the host and in init.
// A process chooses its own name, and may end at any moment.
package procfs

import (
	"iter"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// Stat is a process's stat file. It is zero for one that has gone.
type Stat struct {
	Name string
	// State is a letter, such as R for running and Z for a zombie.
	State  byte
	Parent int
	// Terminal is the controlling one's device number, or 0. ForegroundGroup is the group that has it.
	Terminal        uint32
	ForegroundGroup int
	// Flags are the kernel's PF_ bits.
	Flags uint32
	// Started counts ticks from the boot. It tells a process from a later one with its number.
	Started int64
	// IsThread says that the number is that of a thread other than its process's first.
	IsThread bool
}

// Exists reports whether there was such a process.
func (s Stat) Exists() bool { return s.State != 0 }

// Folder returns a process's folder in this mount namespace's /proc.
func Folder(pid int) string { return "/proc/" + strconv.Itoa(pid) }

// ReadStat takes a process's folder.
func ReadStat(folder string) Stat {
	data, _ := os.ReadFile(folder + "/stat") // a process that has gone has none
	text := string(data)
	// The name may hold anything, brackets and spaces too.
	start, end := strings.IndexByte(text, '('), strings.LastIndexByte(text, ')')
	fields := strings.Fields(text[end+1:])
	// These are the fields' numbers in proc_pid_stat(5).
	const state, parent, terminal, foregroundGroup, flags, started, exitSignal = 3, 4, 7, 8, 9, 22, 38
	if start < 0 || end < start || len(fields) <= exitSignal-state {
		return Stat{}
	}
	number := func(field int) int64 {
		value, _ := strconv.ParseInt(fields[field-state], 10, 64) // the kernel wrote it
		return value
	}
	return Stat{
		Name: text[start+1 : end], State: fields[0][0], Parent: int(number(parent)),
		Terminal: uint32(number(terminal)), ForegroundGroup: int(number(foregroundGroup)),
		Flags: uint32(number(flags)), Started: number(started), IsThread: number(exitSignal) == -1,
	}
}

// maxAncestors ends a loop, which numbers that are used again can make.
const maxAncestors = 256

// Ancestors yields a process's parent, and so on upwards.
func Ancestors(pid int) iter.Seq[int] {
	return func(yield func(int) bool) {
		for range maxAncestors {
			pid = ReadStat(Folder(pid)).Parent
			if pid == 0 || !yield(pid) {
				return
			}
		}
	}
}

// Tree returns root and all below it. A kernel need not have /proc/PID/task/TID/children.
func Tree(root int) []int {
	children := map[int][]int{}
	for _, pid := range Numbers("/proc") {
		parent := ReadStat(Folder(pid)).Parent
		children[parent] = append(children[parent], pid)
	}
	tree := []int{root}
	for i := 0; i < len(tree); i++ {
		tree = append(tree, children[tree[i]]...)
		delete(children, tree[i]) // a number that was used again must not make a loop
	}
	return tree
}

// Numbers lists the processes, threads or descriptors in a folder.
func Numbers(path string) (numbers []int) {
	folder, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer func() { _ = folder.Close() }()
	names, _ := folder.Readdirnames(-1) // its process may end meanwhile
	for _, name := range names {
		if number, err := strconv.Atoi(name); err == nil {
			numbers = append(numbers, number)
		}
	}
	return numbers
}

// SocketInode returns that of the socket for which a descriptor's link stands, and fails as a call on it would.
// A stat of the link could hang on a dead mount.
func SocketInode(link string) (uint64, error) {
	var buffer [32]byte
	size, err := unix.Readlink(link, buffer[:])
	if err != nil {
		return 0, unix.EBADF
	}
	number, isSocket := strings.CutPrefix(string(buffer[:size]), "socket:[")
	if !isSocket {
		return 0, unix.ENOTSOCK
	}
	return strconv.ParseUint(strings.TrimSuffix(number, "]"), 10, 64)
}
