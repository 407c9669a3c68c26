package batch_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"

	"github.com/ratepace/ratepace/batch"
)

func Example() {
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusCreated)
	}))
	defer api.Close()
	dir, err := os.MkdirTemp("", "")
	if err != nil {
		log.Panic(err)
	}
	defer os.RemoveAll(dir)

	const input = `{"id":"r-1","method":"POST","url":"/refunds","body":{"amount":500}}
{"id":"r-2","method":"POST","url":"/refunds","body":{"amount":1200}}`

	// The second run finds the first one's results, and sends nothing.
	for range 2 {
		b, err := batch.Open(strings.NewReader(input), filepath.Join(dir, "results.jsonl"), batch.Config{BaseURL: api.URL})
		if err != nil {
			fmt.Println("nothing was sent:", err)
			return
		}
		summary, err := b.Run(context.Background())
		if err != nil {
			fmt.Println("lines are pending:", err)
		}
		b.Close()
		fmt.Printf("%d done, %d of them earlier\n", summary.Done, summary.Earlier)
	}
	// Output:
	// 2 done, 0 of them earlier
	// 2 done, 2 of them earlier
}
