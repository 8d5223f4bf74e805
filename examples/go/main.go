// Streams each rank's shard of a model from a server, has the server check what arrived, and saves
// the model's lock. It uses only code that protoc generates; see docs/service.md.
//
//	go run . localhost:50051 model.yaml model.lock
package main

import (
	"context"
	"errors"
	"fmt"
	"hash/crc64"
	"io"
	"log"
	"os"

	"google.golang.org/grpc"

	pb "example/sameseed/v1"
)

const world = 2

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

// each calls take with every message of a stream.
func each[T any](receive func() (T, error), take func(T)) {
	for {
		message, err := receive()
		if errors.Is(err, io.EOF) {
			return
		}
		take(must(message, err))
	}
}

// download gets one rank's tensors, and reports the checksums of the bytes that arrived.
func download(client pb.SameseedClient, manifest string, rank uint64) *pb.CheckRequest_Rank {
	model := &pb.Model{Manifest: manifest, Shard: &pb.Shard{Rank: rank, World: world}}
	stream := must(client.Generate(context.Background(), &pb.GenerateRequest{Model: model}))
	held := &pb.CheckRequest_Rank{Rank: rank}
	hash := crc64.New(crc64.MakeTable(crc64.ECMA)) // Go's ECMA is CRC-64/XZ.
	each(stream.Recv, func(response *pb.GenerateResponse) {
		data := response.Data
		for _, segment := range response.Segments {
			hash.Write(data[:segment.Size]) // A real client would keep these bytes.
			data = data[segment.Size:]
			if output := segment.Result; output != nil {
				sum := hash.Sum64()
				hash.Reset()
				held.Outputs = append(held.Outputs,
					&pb.CheckRequest_Holding{Name: output.Name, Slice: output.Slice, Crc64: &sum})
			}
		}
	})
	return held
}

// count lists a model a page at a time, since one message may not hold it.
func count(client pb.SameseedClient, model *pb.Model) (tensors int) {
	request := &pb.ListTensorsRequest{Model: model, PageSize: 10000}
	for {
		page := must(client.ListTensors(context.Background(), request))
		tensors += len(page.Tensors)
		if request.PageToken = page.NextPageToken; request.PageToken == "" {
			return tensors
		}
	}
}

// lock joins the pages of a model's lock. Messages of progress have no text.
func lock(client pb.SameseedClient, model *pb.Model) (text []byte) {
	stream := must(client.Lock(context.Background(), &pb.LockRequest{Model: model, Paged: true}))
	each(stream.Recv, func(page *pb.LockResponse) { text = append(text, page.Lock...) })
	return text
}

// check sends each rank's report in a message of its own, so there may be any number of ranks.
func check(client pb.SameseedClient, model *pb.Model, ranks []*pb.CheckRequest_Rank) *pb.CheckResponse {
	stream := must(client.StreamCheck(context.Background()))
	err := stream.Send(&pb.CheckRequest{Model: model})
	for _, rank := range ranks {
		// A rank's report may take several messages. If a send fails, Recv says why.
		for left := rank.Outputs; len(left) > 0 && err == nil; {
			some := &pb.CheckRequest_Rank{Rank: rank.Rank, Outputs: left}
			if len(left) > 5000 {
				some.Outputs = left[:5000]
			}
			left = left[len(some.Outputs):]
			err = stream.Send(&pb.CheckRequest{Ranks: []*pb.CheckRequest_Rank{some}})
		}
	}
	stream.CloseSend()
	var verdict *pb.CheckResponse // The last message. Those before it hold only progress.
	each(stream.Recv, func(response *pb.CheckResponse) { verdict = response })
	return verdict
}

func main() {
	if len(os.Args) != 4 {
		log.Fatal("usage: go run . ADDRESS MANIFEST LOCK")
	}
	connection := must(grpc.Dial(os.Args[1], grpc.WithInsecure()))
	defer connection.Close()
	client := pb.NewSameseedClient(connection)
	model := &pb.Model{Manifest: string(must(os.ReadFile(os.Args[2])))}

	var ranks []*pb.CheckRequest_Rank
	for rank := uint64(0); rank < world; rank++ {
		ranks = append(ranks, download(client, model.Manifest, rank))
	}
	verdict := check(client, model, ranks)
	if !verdict.Ok {
		log.Fatal(verdict.Faults)
	}
	if err := os.WriteFile(os.Args[3], lock(client, model), 0o666); err != nil {
		log.Fatal(err)
	}
	fmt.Println(count(client, model), "tensors, digest", verdict.Digest)
}
