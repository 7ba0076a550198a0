package main

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"slices"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// A tool asks the person in a straight line, under either form of the protocol.
// Up to 2025-11-25 the server sends the question, and the reply comes back. From
// 2026-07-28 the question is the request's result, and the client repeats the
// request with the reply; meanwhile the tool waits here. The state that the client
// carries is only a random ticket, so it holds nothing that could be altered.

const (
	// firstRetryVersion is the first version of the protocol in which the client repeats a request.
	firstRetryVersion = "2026-07-28"
	// answerTimeout is how long the person has. No answer means no.
	answerTimeout = 10 * time.Minute
	maxWaiting    = 32
	// inputKey names the one question of a result.
	inputKey = "cordon"
)

// call is one use of a tool. It may span several requests.
type call struct {
	*connection
	ctx     context.Context
	cancel  context.CancelFunc
	request *mcp.CallToolRequest
	// questions, answers and result join the tool to whichever request is open.
	questions chan *mcp.ElicitParams
	answers   chan *mcp.ElicitResult
	result    chan *mcp.CallToolResult
	// ticket and digest are what a repeated request must have.
	ticket string
	digest [sha256.Size]byte
	latest latestOutput
}

// addTool adds a tool. The SDK derives its schema from In, and checks the arguments.
func addTool[In any](c *connection, s *mcp.Server, name string, readOnly bool,
	tool func(*call, In) (*mcp.CallToolResult, error), description string,
) {
	described := &mcp.Tool{Name: name, Description: description, Annotations: &mcp.ToolAnnotations{ReadOnlyHint: readOnly}}
	// The SDK's word for "no output schema" is any.
	mcp.AddTool(s, described,
		func(ctx context.Context, request *mcp.CallToolRequest, in In) (*mcp.CallToolResult, any, error) {
			if request.Params.RequestState != "" {
				k := c.waiting.take(request.Params.RequestState)
				if k == nil || k.digest != digest(name, in) {
					if k != nil {
						k.cancel()
					}
					return nil, nil, &jsonrpc.Error{
						Code:    jsonrpc.CodeInvalidParams,
						Message: "requestState is unknown, used, expired, or for another call; make the call afresh",
					}
				}
				answer, _ := request.Params.InputResponses[inputKey].(*mcp.ElicitResult)
				k.answers <- answer
				defer k.reportProgress(ctx, request)()
				return k.awaitResponse(ctx, k.digest), nil, nil
			}
			k := &call{connection: c, request: request}
			defer k.reportProgress(ctx, request)()
			work := func() *mcp.CallToolResult {
				c.followTurn(request.Params.Meta)
				return c.finishResult(tool(k, in))
			}
			if !k.retries() || k.elicitationModes() == nil {
				k.ctx = ctx
				return work(), nil, nil
			}
			k.ctx, k.cancel = context.WithCancel(c.ctx)
			k.questions, k.answers, k.result = make(chan *mcp.ElicitParams), make(chan *mcp.ElicitResult,
				1), make(chan *mcp.CallToolResult, 1)
			go func() { k.result <- work() }()
			return k.awaitResponse(ctx, digest(name, in)), nil, nil
		})
}

// digest is taken of the decoded arguments, as a client may spell them otherwise the second time.
func digest[In any](tool string, in In) [sha256.Size]byte {
	arguments, _ := json.Marshal(in) // it came from JSON
	return sha256.Sum256(append([]byte(tool+"\x00"), arguments...))
}

// awaitResponse gives the open request the tool's result, or its next question.
func (k *call) awaitResponse(request context.Context, digest [sha256.Size]byte) *mcp.CallToolResult {
	defer context.AfterFunc(request, k.cancel)()
	select {
	case result := <-k.result:
		k.cancel()
		return result
	case question := <-k.questions:
		ticket := rand.Text()
		k.ticket, k.digest = ticket, digest
		k.waiting.add(k)
		return &mcp.CallToolResult{InputRequests: mcp.InputRequestMap{inputKey: question}, RequestState: ticket}
	}
}

func (k *call) retries() bool { return k.request.ProtocolVersion() >= firstRetryVersion }

// elicitationModes returns the ways in which the client can ask the person, or nil.
func (k *call) elicitationModes() *mcp.ElicitationCapabilities {
	if can := k.request.ClientCapabilities(); can != nil {
		return can.Elicitation
	}
	return nil
}

// elicit puts a question to the person. It returns nil unless they accept.
func (k *call) elicit(question *mcp.ElicitParams) (answer *mcp.ElicitResult) {
	ctx, cancel := context.WithTimeout(k.ctx, answerTimeout)
	defer cancel()
	if !k.retries() {
		answer, _ = k.request.Session.Elicit(ctx, question) // a failure is no answer
	} else {
		select {
		case k.questions <- question:
			select {
			case answer = <-k.answers:
			case <-ctx.Done():
				k.cancel()
			}
		case <-ctx.Done():
		}
	}
	if answer == nil || answer.Action != "accept" || ctx.Err() != nil {
		return nil
	}
	return answer
}

// pendingCalls holds the calls whose questions are with the client, oldest first.
type pendingCalls struct {
	mu    sync.Mutex
	calls []*call
}

// add makes room if need be: a client need not come back, and does not say so.
func (r *pendingCalls) add(k *call) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.calls = append(r.calls, k)
	if len(r.calls) > maxWaiting {
		r.calls[0].cancel()
		r.calls = slices.Delete(r.calls, 0, 1)
	}
}

// take returns the call with that ticket, once.
func (r *pendingCalls) take(ticket string) *call {
	r.mu.Lock()
	defer r.mu.Unlock()
	i := slices.IndexFunc(r.calls, func(k *call) bool { return k.ticket == ticket && k.ctx.Err() == nil })
	if i < 0 {
		return nil
	}
	k := r.calls[i]
	r.calls = slices.Delete(r.calls, i, i+1)
	return k
}
