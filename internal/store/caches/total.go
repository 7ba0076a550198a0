package caches

import (
	"fmt"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/store/state"
)

const (
	totalName = ".total"
	// totalFormat starts with the version. Its width is fixed, so that one write replaces it.
	totalFormat = "1 %20d %20d %20d %5t\n"
	// surveyEvery is the longest time between two surveys, while there are runs.
	surveyEvery = 24 * time.Hour
)

// total lets the end of a run tell, without a walk, that the stores are still within the limit.
type total struct {
	// measured is their size at the last survey, and growth an estimate of what runs have added since it began.
	measured, growth int64
	// began is when it did, in nanoseconds.
	began int64
	// unfinished says that the survey, or the deleting after it, ran out of time.
	unfinished bool
}

func (t total) needsSurvey(limit int64) bool {
	age := time.Since(time.Unix(0, t.began))
	// Stores that cannot be brought under the limit must not be walked after every run.
	return t.growth >= max(limit-t.measured, limit/20) || age > surveyEvery || age < 0
}

// updateTotal changes the stored total, and returns it. One that is missing or damaged is zero, which calls for a survey.
func updateTotal(stores fsat.Dir, change func(*total)) (t total) {
	fd, err := stores.Open(totalName, unix.O_RDWR|unix.O_CREAT, 0o600)
	if err != nil {
		change(&t)
		return t
	}
	defer state.Release(fsat.Dir(fd))
	_ = state.Lock(fsat.Dir(fd), unix.LOCK_EX) // at worst one run's growth is lost
	var text [128]byte
	n, _ := unix.Pread(fd, text[:], 0)
	if _, err := fmt.Sscanf(string(text[:max(n, 0)]), "1 %d %d %d %t", &t.measured, &t.growth, &t.began, &t.unfinished); err != nil {
		t = total{}
	}
	change(&t)
	_, _ = unix.Pwrite(fd, fmt.Appendf(nil, totalFormat, t.measured, t.growth, t.began, t.unfinished), 0) // as if missing
	return t
}

// diskUsed returns the bytes in use on the file system of dir, or 0 if it does not say.
func diskUsed(dir fsat.Dir) int64 {
	var fs unix.Statfs_t
	if unix.Fstatfs(int(dir), &fs) != nil {
		return 0
	}
	return int64(fs.Blocks-fs.Bfree) * fs.Frsize
}
