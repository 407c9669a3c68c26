package peek

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"reflect"
	"strings"
	"sync"
)

const (
	// smallBody is the size up to which it is cheaper to keep what was read than
	// to ask GetBody for a copy.
	smallBody = 16 << 10

	// maxStored is how much is read of a body that GetBody can give again, which
	// costs no memory. Model APIs accept no more.
	maxStored = 100 << 20

	// maxArriving is the largest body that is read whole as it arrives at a
	// proxy, and so must be kept. Of a larger one, only smallBody is.
	maxArriving = 1 << 20
)

var buffers = sync.Pool{New: func() any { return new([32 << 10]byte) }}

// Request writes req's body to w, until w fails, and returns nil if req.Body is
// untouched. Otherwise it returns the body to send and to close in its place, which
// is still whole. It leaves any error for the sender to meet. A stream could block
// for ever, so nothing of it is read.
func Request(req *http.Request, w io.Writer) io.ReadCloser {
	size, stored := req.ContentLength, req.GetBody != nil
	switch arriving := req.RequestURI != ""; {
	case stored && (size <= 0 || size > smallBody):
		Stored(req, w)
		return nil
	case !stored && (!arriving || size <= 0):
		return nil
	case size > maxArriving:
		size = smallBody
	}
	prefix, err := readUpTo(req.Body, size+1) // a byte to spare shows where the body ends
	_, _ = w.Write(prefix)

	if errors.Is(err, io.EOF) && int64(len(prefix)) == req.ContentLength {
		req.Body.Close()
		// net/http sends a body of this type in one write with the header.
		return io.NopCloser(bytes.NewReader(prefix))
	}
	return &body{src: req.Body, closeSrc: req.Body.Close, ahead: prefix, err: err}
}

// readUpTo is like [io.ReadFull], but returns the error as r gave it.
func readUpTo(r io.Reader, size int64) (b []byte, err error) {
	for b = make([]byte, 0, size); len(b) < cap(b) && err == nil; {
		var n int
		n, err = r.Read(b[len(b):cap(b)])
		b = b[:len(b)+n]
	}
	return b, err
}

// Stored writes to w, until w fails, the body that req's GetBody gives, if any.
func Stored(req *http.Request, w io.Writer) {
	if req.GetBody == nil {
		return
	}
	body, err := req.GetBody()
	if err != nil {
		return
	}
	buf := buffers.Get().(*[32 << 10]byte)
	_, _ = io.CopyBuffer(w, io.LimitReader(body, maxStored), buf[:])
	buffers.Put(buf)
	closeCopy(body, req)

	// Some libraries' GetBody rewinds and returns the very reader that is about
	// to be sent, so it has to be rewound once more.
	if body, err = req.GetBody(); err == nil {
		closeCopy(body, req)
	}
}

// closeCopy closes a body from GetBody, unless it is req's own.
func closeCopy(body io.ReadCloser, req *http.Request) {
	if !reflect.ValueOf(body).Comparable() || body != req.Body {
		body.Close()
	}
}

// A Prefix is an [io.Writer] that keeps the first Limit bytes written to it, and
// then fails, so that no more is read.
type Prefix struct {
	Limit int
	kept  strings.Builder
}

func (p *Prefix) Write(b []byte) (int, error) {
	n, _ := p.kept.Write(b[:min(len(b), p.Limit-p.kept.Len())])
	if n < len(b) {
		return n, io.ErrShortWrite
	}
	return n, nil
}

func (p *Prefix) String() string { return p.kept.String() }
