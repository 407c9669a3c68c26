package redisstore_test

import (
	"log"
	"net/http"

	"github.com/redis/go-redis/v9"

	"github.com/ratepace/ratepace/server"
	"github.com/ratepace/ratepace/server/redisstore"
)

// Every replica that runs this shares one count for each caller.
func Example() {
	client := redis.NewClient(&redis.Options{Addr: "localhost:6379"})
	store, err := redisstore.New(client, &redisstore.Options{Prefix: "refunds-api"})
	if err != nil {
		log.Fatal(err)
	}
	limiter, err := server.New(server.Config{Store: store})
	if err != nil {
		log.Fatal(err)
	}
	log.Fatal(http.ListenAndServe("localhost:8080", limiter.Handler(http.NewServeMux())))
}
