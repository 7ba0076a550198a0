package session

import (
	"slices"
	"sync"
)

// MaxLog is how much of the end of a job's output is kept.
const MaxLog = 1 << 20

// jobLog is a job's output. Writing never waits for a reader. The zero value is ready.
type jobLog struct {
	mu sync.Mutex
	// tail is what is kept, and at most as much again. total counts all that was written.
	tail  []byte
	total int64
	// grown, if anybody waits, closes at the next write.
	grown chan struct{}
}

func (l *jobLog) Write(data []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.tail, l.total = append(l.tail, data...), l.total+int64(len(data))
	if len(l.tail) > 2*MaxLog {
		l.tail = append(l.tail[:0], l.tail[len(l.tail)-MaxLog:]...)
	}
	if l.grown != nil {
		close(l.grown)
		l.grown = nil
	}
	return len(data), nil
}

// Since returns what is kept from offset on, the offset after it, and a channel that closes when there is more.
func (l *jobLog) Since(offset int64) (data []byte, next int64, more <-chan struct{}) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.grown == nil {
		l.grown = make(chan struct{})
	}
	size := min(max(l.total-offset, 0), MaxLog, int64(len(l.tail)))
	return slices.Clone(l.tail[int64(len(l.tail))-size:]), l.total, l.grown
}
