package ratepace

import (
	"context"
	"io"
	"net/http"

	"github.com/ratepace/ratepace/pacer"
)

// finish ends an attempt. cancel is nil if it had no timeout.
func finish(ticket *pacer.Ticket, cancel context.CancelFunc) {
	ticket.Release()
	if cancel != nil {
		cancel()
	}
}

// finishWithBody ends an attempt when resp's body has been read or closed, or
// when ctx is done.
func finishWithBody(ctx context.Context, resp *http.Response, ticket *pacer.Ticket, cancel context.CancelFunc) {
	if resp.Body == http.NoBody {
		finish(ticket, cancel)
		return
	}
	stop := context.AfterFunc(ctx, ticket.Release)
	body := &watchedBody{resp.Body, func() {
		stop()
		finish(ticket, cancel)
	}}
	// After a 101 the body is the connection, and callers write to it.
	if w, ok := resp.Body.(io.Writer); ok {
		resp.Body = struct {
			io.ReadCloser
			io.Writer
		}{body, w}
		return
	}
	resp.Body = body
}

// A watchedBody calls end, perhaps more than once, when it has no more to give.
type watchedBody struct {
	io.ReadCloser
	end func()
}

func (b *watchedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if err != nil {
		b.end()
	}
	return n, err
}

func (b *watchedBody) Close() error {
	defer b.end()
	return b.ReadCloser.Close()
}
