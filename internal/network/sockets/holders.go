package sockets

import (
	"bytes"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// inodeAt returns the inode of the socket that a descriptor's link in /proc stands for. A stat could hang on a dead mount.
func inodeAt(link string) (uint64, error) {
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

// findSockets returns a link in /proc for the inode of each socket of the processes from root down.
// someAreSent says that descriptors wait in one of them to be received.
func findSockets(root int) (links map[uint64]string, someAreSent bool) {
	links = map[uint64]string{}
	for _, pid := range processTree(strconv.Itoa(root)) {
		folder := "/proc/" + pid
		numbers := namesIn(folder + "/fd")
		if len(numbers) == 0 { // the first thread has ended, and others may go on
			if threads := namesIn(folder + "/task"); len(threads) > 1 {
				folder += "/task/" + threads[len(threads)-1]
				numbers = namesIn(folder + "/fd")
			}
		}
		for _, number := range numbers {
			link := folder + "/fd/" + number
			if inode, err := inodeAt(link); err == nil && links[inode] == "" {
				links[inode] = link
				someAreSent = someAreSent || hasSentDescriptors(folder+"/fdinfo/"+number)
			}
		}
	}
	return links, someAreSent
}

func hasSentDescriptors(fdinfo string) bool {
	text, _ := os.ReadFile(fdinfo) // it may have been closed
	_, count, isUnix := bytes.Cut(text, []byte("scm_fds: "))
	return isUnix && !bytes.HasPrefix(count, []byte("0"))
}

// processTree returns root and all below it. A kernel need not have /proc/PID/task/TID/children.
func processTree(root string) []string {
	children := map[string][]string{}
	for _, pid := range namesIn("/proc") {
		if pid[0] < '0' || pid[0] > '9' {
			continue
		}
		stat, _ := os.ReadFile("/proc/" + pid + "/stat") // it may have ended
		// "pid (name) state parent …", and the name may hold anything.
		if fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:]); len(fields) > 1 {
			children[string(fields[1])] = append(children[string(fields[1])], pid)
		}
	}
	tree := []string{root}
	for i := 0; i < len(tree); i++ {
		tree = append(tree, children[tree[i]]...)
		delete(children, tree[i]) // a number that was used again must not make a loop
	}
	return tree
}

func namesIn(path string) []string {
	folder, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer func() { _ = folder.Close() }()
	names, _ := folder.Readdirnames(-1) // its process may end meanwhile
	return names
}
