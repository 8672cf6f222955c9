"""The support desk's tools: a shop with three orders, kept in memory. Usage: tools.py [PORT]"""

import json
import sys
from dataclasses import asdict, dataclass
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl, urlsplit

Answer = tuple[HTTPStatus, dict[str, object]]


@dataclass
class Order:
    items: list[str]
    total: float
    parcel: str
    refunded: float = 0


ORDERS = {
    "1234": Order(["Oilskin jacket"], 89.0, "Delivered to the front door."),
    "1235": Order(["Brass sextant", "Chart case"], 740.0, "Delivered to a neighbour."),
    "1236": Order(["Deck shoes"], 55.0, "At the depot, due tomorrow."),
}


def refund(order: Order, amount: object) -> Answer:
    left = round(order.total - order.refunded, 2)
    if not isinstance(amount, (int, float)) or not 0 < amount <= left:
        return HTTPStatus.CONFLICT, {"error": f"the amount must be above 0 and at most {left}"}
    order.refunded += amount
    return HTTPStatus.OK, {"refunded": amount, "left": round(left - amount, 2)}


def answer(route: str, arguments: dict[str, object]) -> Answer:
    order = ORDERS.get(str(arguments.get("order")))
    if order is None:
        return HTTPStatus.NOT_FOUND, {"error": "there is no such order"}
    if route == "GET /order":
        return HTTPStatus.OK, asdict(order)
    if route == "GET /parcel":
        return HTTPStatus.OK, {"parcel": order.parcel}
    if route == "POST /refund":
        return refund(order, arguments.get("amount"))
    return HTTPStatus.NOT_FOUND, {"error": "there is no such tool"}


class Shop(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        url = urlsplit(self.path)
        self.send(answer(f"GET {url.path}", dict(parse_qsl(url.query))))

    def do_POST(self) -> None:
        try:
            arguments = dict(json.loads(self.rfile.read(int(self.headers["Content-Length"] or 0))))
        except (TypeError, ValueError):
            self.send((HTTPStatus.BAD_REQUEST, {"error": "the body must be a JSON object"}))
        else:
            self.send(answer(f"POST {self.path}", arguments))

    def send(self, reply: Answer) -> None:
        status, body = reply
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())


if __name__ == "__main__":
    server = HTTPServer(("127.0.0.1", int(sys.argv[1]) if len(sys.argv) > 1 else 7430), Shop)
    print(f"The shop is open at http://127.0.0.1:{server.server_port}", flush=True)
    server.serve_forever()
