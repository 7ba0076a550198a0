package main

import (
	"bytes"
	"context"
	"strings"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/cordon/cordon/internal/fault"
)

const (
	// New output is reported at each progressInterval. A silent call is at each heartbeatInterval, which keeps a
	// client that counts from the last notification from giving it up.
	progressInterval  = 500 * time.Millisecond
	heartbeatInterval = 5 * time.Second
	maxProgressText   = 200
)

// latestOutput keeps the end of what a command has printed, which must be scrubbed already.
type latestOutput struct {
	mu   sync.Mutex
	tail []byte
}

func (l *latestOutput) Write(data []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.tail = append(l.tail, data[max(0, len(data)-maxProgressText):]...)
	l.tail = l.tail[max(0, len(l.tail)-maxProgressText):]
	return len(data), nil
}

// line returns the last line that is not blank. A progress bar ends each of its own with a carriage return.
func (l *latestOutput) line() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	text := bytes.TrimSpace(l.tail)
	last := text[bytes.LastIndexAny(text, "\r\n")+1:]
	return fault.Printable(strings.ToValidUTF8(string(last), ""))
}

// reportProgress notifies the client until stop, if the request has a progress token. stop comes before the response.
func (k *call) reportProgress(ctx context.Context, request *mcp.CallToolRequest) (stop func()) {
	token := request.Params.GetProgressToken()
	if token == nil {
		return func() {}
	}
	done := make(chan struct{})
	var reporter sync.WaitGroup
	reporter.Go(func() {
		began := time.Now()
		told, toldAt := "", began
		for {
			select {
			case <-done:
				return
			case <-time.After(progressInterval):
			}
			line := k.latest.line()
			if line == told && time.Since(toldAt) < heartbeatInterval {
				continue
			}
			told, toldAt = line, time.Now()
			progress := &mcp.ProgressNotificationParams{
				ProgressToken: token, Progress: time.Since(began).Round(time.Millisecond).Seconds(), Message: line,
			}
			_ = request.Session.NotifyProgress(ctx, progress) // the server learns of a lost client by itself
		}
	})
	return func() {
		close(done)
		reporter.Wait()
	}
}
