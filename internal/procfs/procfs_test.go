package procfs

import (
	"os"
	"os/exec"
	"slices"
	"testing"
)

func TestANameCannotPassForTheFieldsAfterIt(t *testing.T) {
	const name = "a) Z 1 (b"
	program := t.TempDir() + "/" + name
	if err := os.Symlink("/bin/sleep", program); err != nil {
		t.Fatal(err)
	}
	child := &exec.Cmd{Path: program, Args: []string{"sleep", "600"}}
	if err := child.Start(); err != nil {
		t.Fatal(err)
	}
	pid, own := child.Process.Pid, os.Getpid()
	stat := ReadStat(Folder(pid))
	// Start returns when the descriptors close, and the kernel sets the name a moment later.
	for stat.Exists() && stat.Name == ReadStat(Folder(own)).Name {
		stat = ReadStat(Folder(pid))
	}
	if stat.Name != name || stat.State == 'Z' || stat.Parent != own || stat.IsThread || stat.Started < ReadStat(Folder(own)).Started {
		t.Errorf("the child is %+v", stat)
	}
	if tree := Tree(own); !slices.Equal(tree, []int{own, pid}) {
		t.Errorf("the tree is %v", tree)
	}
	if above := slices.Collect(Ancestors(pid)); len(above) == 0 || above[0] != own || slices.Contains(above, 0) {
		t.Errorf("its ancestors are %v", above)
	}
	_ = child.Process.Kill()
	_ = child.Wait()
	if stat := ReadStat(Folder(pid)); stat.Exists() {
		t.Errorf("after its end, it is %+v", stat)
	}
}

func TestAThreadIsToldFromAProcess(t *testing.T) {
	threads := Numbers("/proc/self/task")
	if len(threads) < 2 {
		t.Fatalf("the threads are %v", threads)
	}
	for _, tid := range threads {
		if stat := ReadStat(Folder(tid)); stat.IsThread != (tid != os.Getpid()) {
			t.Errorf("thread %d of process %d is %+v", tid, os.Getpid(), stat)
		}
	}
}
