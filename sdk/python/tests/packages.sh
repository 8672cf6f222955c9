# Installs what the SDK is tested and type-checked against. Source it after scripts/common.sh.

python3 -c 'import sys; sys.exit(sys.version_info < (3, 11))' ||
    give_up "The frameworks that the SDK is tested with need Python 3.11 or later as python3. Check it with:" "python3 -V"

python_packages sdk \
    hatchling==1.33.0 pytest==9.2.0 httpx==0.29.0 \
    langchain==1.7.1 langchain-core==1.9.8 langgraph==1.3.6 langgraph-prebuilt==1.2.0 \
    langgraph-checkpoint-sqlite==3.2.0 \
    openai-agents==0.30.0 openai==3.76.1 mcp==2.4.1 \
    pydantic-ai-slim==2.85.0 pydantic==2.14.4 \
    opentelemetry-sdk==1.46.2 opentelemetry-exporter-otlp-proto-http==1.46.1 \
    openinference-instrumentation-langchain==0.1.90

# OpenLLMetry's decorators and what they import, without its dozens of instrumentations. It cannot be imported
# beside OpenTelemetry 1.46, so it has a release of its own.
python_packages openllmetry --no-deps \
    traceloop-sdk==0.62.4 opentelemetry-semantic-conventions-ai==0.5.1 \
    opentelemetry-{api,sdk,proto,exporter-otlp-proto-{common,http,grpc}}==1.44.0 grpcio==1.86.1 \
    opentelemetry-{semantic-conventions,instrumentation{,-logging,-threading}}==0.65b0 \
    aiohttp==3.14.5 aiohappyeyeballs==2.7.1 aiosignal==1.4.0 frozenlist==1.8.0 multidict==7.3.0 propcache==0.5.4 \
    yarl==1.25.1 colorama==0.4.6 cuid==0.4 jinja2==3.1.6 markupsafe==3.0.4
