package sockets

import (
	"bytes"
	"os"
	"strconv"

	"github.com/cordon/cordon/internal/procfs"
)

// findSockets returns a link in /proc for the inode of each socket of the processes from root down.
// someAreSent says that descriptors wait in one of them to be received.
func findSockets(root int) (links map[uint64]string, someAreSent bool) {
	links = map[uint64]string{}
	for _, pid := range procfs.Tree(root) {
		folder := procfs.Folder(pid)
		numbers := procfs.Numbers(folder + "/fd")
		if len(numbers) == 0 { // the first thread has ended, and others may go on
			if threads := procfs.Numbers(folder + "/task"); len(threads) > 1 {
				folder += "/task/" + strconv.Itoa(threads[len(threads)-1])
				numbers = procfs.Numbers(folder + "/fd")
			}
		}
		for _, number := range numbers {
			link := folder + "/fd/" + strconv.Itoa(number)
			if inode, err := procfs.SocketInode(link); err == nil && links[inode] == "" {
				links[inode] = link
				someAreSent = someAreSent || hasSentDescriptors(folder+"/fdinfo/"+strconv.Itoa(number))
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
