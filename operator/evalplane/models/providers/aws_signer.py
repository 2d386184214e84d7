"""AWS's signature for a request that the client sends itself."""

import asyncio
import re

from yarl import URL

from evalplane.api.errors import Fault, InputError, Reason
from evalplane.api.redaction import redact, register_secret

_OR_A_KEY = "or give a Bedrock API key in credentialsRef"
_REGION = re.compile(r"\.([a-z]{2}(?:-[a-z]+)+-\d+)\.")
_METADATA_SOURCES = ("iam-role", "container-role")


class AwsSigner:
    """It finds credentials as AWS's tools do, but never at a metadata address: a node's role is not the run's."""

    def __init__(self, service: str) -> None:
        try:
            from botocore.session import Session
        except ImportError:
            raise InputError(f"AWS credentials need botocore. Install evalplane[bedrock], {_OR_A_KEY}.") from None
        self._service = service
        self._session = Session()
        self._turn = asyncio.Lock()

    async def headers(self, url: URL, data: bytes | None) -> dict[str, str]:
        from botocore.exceptions import BotoCoreError, ClientError

        try:
            async with self._turn:  # Finding or renewing credentials blocks, and is done once for all.
                return await asyncio.to_thread(self._sign, url, data)
        except (BotoCoreError, ClientError) as error:
            raise Fault(Reason.UNAUTHORIZED, redact(f"The AWS credentials cannot be used: {error}")) from None

    def _sign(self, url: URL, data: bytes | None) -> dict[str, str]:
        from botocore.auth import SigV4Auth
        from botocore.awsrequest import AWSRequest

        for source in _METADATA_SOURCES:
            self._session.get_component("credential_provider").remove(source)
        if (found := self._session.get_credentials()) is None:
            message = f"There are no AWS credentials. Set AWS_PROFILE or AWS_ACCESS_KEY_ID, {_OR_A_KEY}."
            raise InputError(message, Reason.UNAUTHORIZED)
        in_host = _REGION.search(url.host or "")
        if not (region := in_host[1] if in_host else self._session.get_config_variable("region")):
            raise InputError(f"The address {url.host} names no region to sign for. Set AWS_DEFAULT_REGION.")
        credentials = found.get_frozen_credentials()
        if credentials.token:
            register_secret(credentials.token)
        request = AWSRequest("GET" if data is None else "POST", str(url), data=data)
        SigV4Auth(credentials, self._service, region).add_auth(request)
        return dict(request.headers)
